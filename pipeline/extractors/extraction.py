"""Encode items through the cache: no input is encoded twice by the same weights."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from more_itertools import chunked, constrained_batches
from tqdm import tqdm

from pipeline.cluster.pool import LOCAL, ClusterOptions
from pipeline.cluster.shards import through_cache
from pipeline.extractors.checkpoints import Checkpoint, resolve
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
    def __init__(self, request: Request, cluster: ClusterOptions = LOCAL) -> None:
        assert request.spec is not None
        self._request, self._spec = request, request.spec
        self._checkpoint = resolve(request.name, request.spec)
        load = partial(_load, request, self._checkpoint)
        self._encoders = cluster.pool(load, wants_gpu=request.device != "cpu")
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
        shards = (_shard([x for x, _ in chunk], [x for _, x in chunk]) for chunk in chunks)
        label, done = f"{self._request.name} ({self._request.modality})", 0
        with Cache(f"features/{self._identity}") as cache, tqdm(desc=label, total=total) as bar:
            encode = partial(_encode, progress=None if self._encoders.is_remote else bar.update)
            for (items, keys), found, made in through_cache(self._encoders, cache, encode, shards):
                done += len(items)
                bar.update(done - bar.n)
                self.encoded += made
                self.seconds += sum(found[key].seconds for key in sorted(found))
                yield items, np.stack([np.frombuffer(found[key].value, "<f4") for key in keys])

    def count_truncated(self, texts: Iterable[str]) -> int:
        """Cached too, or a run that encodes nothing would still load the model."""
        shards = (_shard([], some) for some in chunked(map(str.encode, texts), CHUNK_ITEMS))
        with Cache(f"truncated/{self._identity}") as cache:
            finished = through_cache(self._encoders, cache, _flag_truncated, shards)
            return sum(found[key].value[0] for (_, keys), found, _ in finished for key in keys)

    @property
    def _identity(self) -> str:
        """Names and paths are left out: the same weights give the same vectors."""
        unrelated = {"checkpoint", "revision", "modalities", "trust_remote_code"}
        spec = self._spec.model_dump(exclude=unrelated, exclude_defaults=True)
        # A chosen batch size counts, or a study of batch sizes would only time the cache.
        how = self._request.modality, self._request.precision, self._request.batch_size
        return digest([RECIPE_VERSION, self._checkpoint.revision, spec, how])[:32]


def _shard(items: Iterable[str], contents: Sequence[bytes]) -> tuple[Any, dict[str, bytes]]:
    keys = [digest(content) for content in contents]
    return (list(items), keys), dict(zip(keys, contents, strict=True))


def _load(request: Request, checkpoint: Checkpoint) -> "Encoder":
    from pipeline.extractors.encoder import Encoder  # Slow, and needless if all is cached.

    return Encoder(request, checkpoint)


def _encode(
    encoder: "Encoder", contents: dict[str, bytes], progress: Callable[[int], object] | None
) -> dict[str, Entry]:
    vectors: dict[int, np.ndarray] = {}
    start = time.perf_counter()
    for positions, batch in encoder.encode(list(contents.values())):
        vectors.update(zip(positions, batch, strict=True))
        if progress:
            progress(len(positions))
    each = (time.perf_counter() - start) / len(contents)
    return {k: Entry(vectors[i].astype("<f4").tobytes(), each) for i, k in enumerate(contents)}


def _flag_truncated(encoder: "Encoder", texts: dict[str, bytes]) -> dict[str, Entry]:
    flags = encoder.are_truncated(list(texts.values()))
    return {key: Entry(bytes([cut])) for key, cut in zip(texts, flags, strict=True)}
