"""Encode items through the cache: no input is encoded twice by the same weights."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from more_itertools import chunked, constrained_batches
from tqdm import tqdm

from pipeline.extractors.checkpoints import resolve
from pipeline.extractors.request import Request
from pipeline.store.cache import Cache, Entry
from pipeline.store.features import CHUNK_ITEMS, Chunk
from pipeline.store.files import digest

if TYPE_CHECKING:
    from pipeline.extractors.encoder import Encoder

# Raise this when a change of code changes the vectors; older cache entries are then left unused.
RECIPE_VERSION = 1
# The cache is written after each chunk, which is so the most that an interruption loses.
CHUNK_BYTES = 128_000_000


class Extraction:
    def __init__(self, request: Request) -> None:
        assert request.spec is not None
        self._request, self._spec = request, request.spec
        self._checkpoint = resolve(request.name, request.spec)
        self.encoded = 0
        """Inputs that the cache did not have."""
        self.seconds = 0.0
        """The original encoding time of all items so far, cached or not."""

    @property
    def metadata(self) -> dict[str, Any]:
        spec = self._spec
        steps = {"preprocessing", "max_tokens", "prefix", "pad_to_limit"}
        return {
            "extractor": self._request.name,
            "checkpoint": spec.checkpoint,
            "revision": self._checkpoint.revision,
            "layer": spec.layer or ("last" if spec.pooling else "embedding"),
            "pooling": spec.pooling or ("mean" if spec.layer else "model"),
            "normalize": spec.normalize,
            "preprocessing": spec.model_dump(include=steps),
            "precision": self._request.precision,
        }

    def run(self, inputs: Iterable[tuple[str, bytes]], total: int) -> Iterator[Chunk]:
        """Vectors for (item id, content) pairs, in their order."""
        chunks = constrained_batches(
            inputs, CHUNK_BYTES, CHUNK_ITEMS, get_len=lambda pair: len(pair[1]), strict=False
        )
        label = f"{self._request.name} ({self._request.modality})"
        with Cache(f"features/{self._identity}") as cache, tqdm(desc=label, total=total) as bar:
            for chunk in chunks:
                keys = [digest(content) for _, content in chunk]
                found = cache.get(keys)
                new = {k: pair[1] for k, pair in zip(keys, chunk, strict=True) if k not in found}
                bar.update(len(chunk) - len(new))
                if new:
                    found |= (made := self._encode(new, bar))
                    cache.put(made)
                self.seconds += sum(found[key].seconds for key in set(keys))
                vectors = [np.frombuffer(found[key].value, "<f4") for key in keys]
                yield [item for item, _ in chunk], np.stack(vectors)

    def count_truncated(self, texts: Iterable[str]) -> int:
        """Cached too, or a run that encodes nothing would still load the model."""
        count = 0
        with Cache(f"truncated/{self._identity}") as cache:
            for some in chunked((text.encode() for text in texts), CHUNK_ITEMS):
                keys = [digest(content) for content in some]
                found = cache.get(keys)
                if new := {k: text for k, text in zip(keys, some, strict=True) if k not in found}:
                    flags = self._encoder.are_truncated(list(new.values()))
                    made = {k: Entry(bytes([cut])) for k, cut in zip(new, flags, strict=True)}
                    cache.put(made)
                    found |= made
                count += sum(found[key].value[0] for key in keys)
        return count

    @property
    def _identity(self) -> str:
        """Names and paths are left out: the same weights give the same vectors."""
        unrelated = {"checkpoint", "revision", "modalities", "trust_remote_code"}
        spec = self._spec.model_dump(exclude=unrelated, exclude_defaults=True)
        # A chosen batch size counts, or a study of batch sizes would only time the cache.
        how = self._request.modality, self._request.precision, self._request.batch_size
        return digest([RECIPE_VERSION, self._checkpoint.revision, spec, how])[:32]

    @cached_property
    def _encoder(self) -> "Encoder":
        from pipeline.extractors.encoder import Encoder  # Slow, and needless if all is cached.

        return Encoder(self._request, self._checkpoint)

    def _encode(self, contents: dict[str, bytes], bar: tqdm) -> dict[str, Entry]:
        encoder, keys = self._encoder, list(contents)
        vectors: dict[int, np.ndarray] = {}
        start = time.perf_counter()
        for positions, batch in encoder.encode(list(contents.values())):
            vectors.update(zip(positions, batch, strict=True))
            bar.update(len(positions))
        each = (time.perf_counter() - start) / len(keys)
        self.encoded += len(keys)
        return {k: Entry(vectors[i].astype("<f4").tobytes(), each) for i, k in enumerate(keys)}
