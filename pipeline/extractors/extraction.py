"""Encode items through the cache: no input is encoded twice by the same weights."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from more_itertools import chunked, constrained_batches

from pipeline.cluster.options import LOCAL, ClusterOptions
from pipeline.cluster.pool import Pool
from pipeline.cluster.shards import through_cache
from pipeline.extractors import EXTRACTORS
from pipeline.extractors.base import Extractor
from pipeline.extractors.checkpoints import Checkpoint, resolve
from pipeline.extractors.endpoint import Endpoint
from pipeline.extractors.needs import as_intended
from pipeline.extractors.request import Request
from pipeline.kernels.clocks import cost_clock
from pipeline.kernels.limits import is_exhaustion
from pipeline.messages.errors import UserError
from pipeline.messages.progress import progress
from pipeline.settings.modalities import MODALITY_OF_KIND
from pipeline.store import fingerprints
from pipeline.store.cache import Cache, Entry
from pipeline.store.features import CHUNK_ITEMS, Chunk
from pipeline.store.files import digest
from pipeline.store.pictures import is_deep

if TYPE_CHECKING:
    from pipeline.extractors.pretrained import Pretrained

log = logging.getLogger(__name__)

# The cache is written after each chunk, so a chunk is the most that an interruption loses.
CHUNK_BYTES = 128_000_000
# Part of the cache's key. Change one when our code gives other vectors for the same weights and
# settings, which a test against the first release's vectors notices.
_VERSIONS = {"image": 1, "text": 1, "audio": "2b1d4fd9486218ae", "joint": 1}
_MOST_HALVINGS = 10


class Extraction:
    def __init__(
        self, request: Request, cluster: ClusterOptions = LOCAL, fitted_on: Sequence[str] = ()
    ) -> None:
        """`fitted_on` holds the inputs that an extractor learnt from, if that was earlier."""
        self._request = request
        # An endpoint's key stays on this machine.
        self._cluster = LOCAL if request.spec and request.spec.address else cluster
        self._fitted_on = sorted(map(str.encode, fitted_on))
        self._checkpoint = resolve(request.name, request.spec) if request.spec else None
        if self._checkpoint:
            self._request = as_intended(request, self._checkpoint)
        self._encoders = self._pool(self._fitted_on)
        self.encoded = 0
        """Inputs that the cache did not have."""
        self.seconds = 0.0
        """The original encoding time of all items so far, cached or not."""

    @property
    def metadata(self) -> dict[str, Any]:
        if (spec := self._request.spec) is None or self._checkpoint is None:
            return {"extractor": self._request.name, "checkpoint": ""}
        steps = {"preprocessing", "max_tokens", "prefix", "pad_to_limit"}
        rare = ("picture_size", "pad_to", "prompt_name", "window_seconds")
        steps |= {key for key in rare if getattr(spec, key)}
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
        request = self._request
        identity = self._identity
        if learns(request):
            inputs = list(inputs)  # Each vector then depends on all of them.
            everything = self._fitted_on or sorted(content for _, content in inputs)
            identity = digest([identity, [*map(digest, everything)]])[:32]
            self._encoders = self._pool(everything)
        chunks = constrained_batches(
            inputs, CHUNK_BYTES, CHUNK_ITEMS, get_len=lambda pair: len(pair[1]), strict=False
        )
        is_picture = request.kind == "image"
        shards = (_shard([x for x, _ in own], [x for _, x in own], is_picture) for own in chunks)
        label = f"{request.name} ({request.modality})"
        done = 0
        widths = set[int]()
        log.info(f"{label}: {total:,} inputs.")
        with Cache(f"features/{identity}") as cache, progress(desc=label, total=total) as bar:
            advance = None if self._encoders.is_remote else bar.update
            encode = partial(_encode, request=request, advance=advance)
            for (items, keys), found, made in through_cache(self._encoders, cache, encode, shards):
                done += len(items)
                bar.update(done - bar.n)
                self.encoded += made
                self.seconds += sum(found[key].seconds for key in sorted(found))
                widths |= {len(x.value) for x in found.values()}
                if len(widths) > 1:
                    raise UserError(f"Extractor {request.name} gave vectors of several lengths.")
                yield items, np.stack([np.frombuffer(found[key].value, "<f4") for key in keys])

    def encode_one(self, text: str) -> np.ndarray:
        """Past the cache."""
        return next(self._encoders.state.encoder.batches([text.encode()]))[1][0]

    def count_truncated(self, texts: Iterable[str]) -> int:
        return self._count("truncated", texts)

    def count_lost(self, texts: Iterable[str]) -> int:
        return self._count("lost", texts)

    def _count(self, what: str, texts: Iterable[str]) -> int:
        """Cached too, or a run that encodes nothing would still load the model."""
        shards = (_shard([], some) for some in chunked(map(str.encode, texts), CHUNK_ITEMS))
        with Cache(f"{what}/{self._identity}") as cache:
            finished = through_cache(self._encoders, cache, partial(_flag, what=what), shards)
            return sum(found[key].value[0] for (_, keys), found, _ in finished for key in keys)

    def _pool(self, everything: list[bytes]) -> Pool:
        load = partial(_load, self._request, self._checkpoint, everything)
        return self._cluster.pool(load, wants_gpu=self._request.device != "cpu")

    @property
    def _identity(self) -> str:
        """Names and paths are left out: the same weights and code give the same vectors."""
        request = self._request
        # A chosen batch size counts, or a study of batch sizes would only time the cache.
        how = MODALITY_OF_KIND[request.kind], request.precision, request.batch_size
        if request.spec is None or self._checkpoint is None:
            name = EXTRACTORS.load(request.name).__qualname__
            code = fingerprints.code(EXTRACTORS.file(request.name))
            return digest([code, name, request.normalize, request.keeps_marks, how])[:32]
        unrelated = {"checkpoint", "revision", "modalities", "trust_remote_code"}
        spec = request.spec.model_dump(exclude=unrelated, exclude_defaults=True)
        return digest([_VERSIONS[request.kind], self._checkpoint.revision, spec, how])[:32]


def learns(request: Request) -> bool:
    """Whether each vector depends on all of the catalogue's inputs."""
    return request.spec is None and EXTRACTORS.load(request.name).fit is not Extractor.fit


def _shard(
    items: Iterable[str], contents: Sequence[bytes], is_picture: bool = False
) -> tuple[Any, dict[str, bytes]]:
    # Caches of the first release hold the vectors of black pictures under deep ones' own digests.
    keys = [f"{digest(x)} deep" if is_picture and is_deep(x) else digest(x) for x in contents]
    return (list(items), keys), dict(zip(keys, contents, strict=True))


@dataclass
class _Loaded:
    encoder: "Pretrained | Extractor | Endpoint"
    clock: Callable[[], float]
    seconds_per_input: float = 0
    """Of `fit`, which is part of an extractor's cost."""
    halvings: int = 0
    """Of its batches, since it ran out of memory."""


def _load(request: Request, checkpoint: Checkpoint | None, everything: list[bytes]) -> _Loaded:
    if request.spec and request.spec.address:
        return _Loaded(Endpoint(request), time.perf_counter)
    if checkpoint:
        from pipeline.extractors.pretrained import Pretrained  # Slow, and often all is cached.

        network = Pretrained(request, checkpoint)
        return _Loaded(network, cost_clock(network.device.type))
    extractor = EXTRACTORS.load(request.name)(request)
    clock = cost_clock(_device_of_code(request))
    if not everything:
        return _Loaded(extractor, clock)
    start = clock()
    extractor.fit([*map(extractor.decoded, everything)])
    return _Loaded(extractor, clock, (clock() - start) / len(everything))


def _device_of_code(request: Request) -> str:
    """An extractor that has not imported PyTorch uses no accelerator."""
    if "torch" not in sys.modules or request.name in EXTRACTORS.built_in:
        return "cpu"
    from pipeline.kernels.backend import choose_device

    return choose_device(request.device).type


def _encode(
    loaded: _Loaded,
    contents: dict[str, bytes],
    request: Request,
    advance: Callable[[int], object] | None,
) -> dict[str, Entry]:
    vectors: dict[int, np.ndarray] = {}
    start = loaded.clock()
    for positions, batch in _batches(loaded, list(contents.values()), request):
        if not np.isfinite(batch).all():
            raise UserError(
                f"Extractor {request.name} gave values that are not finite, in "
                f"{request.precision}. Use extractor.precision float32, or another extractor."
            )
        vectors.update(zip(positions, batch, strict=True))
        if advance:
            advance(len(positions))
    each = (loaded.clock() - start) / len(contents) + loaded.seconds_per_input
    return {k: Entry(vectors[i].astype("<f4").tobytes(), each) for i, k in enumerate(contents)}


def _batches(
    loaded: _Loaded, contents: list[bytes], request: Request
) -> Iterator[tuple[list[int], np.ndarray]]:
    """When memory runs out, the rest goes in batches of half the size."""
    left = dict(enumerate(contents))
    while left:
        places = list(left)
        try:
            for batch, vectors in loaded.encoder.batches(list(left.values()), loaded.halvings):
                done = [places[n] for n in batch]
                for place in done:
                    del left[place]
                yield done, vectors
        except (MemoryError, RuntimeError) as error:
            if not is_exhaustion(error):
                raise
            if loaded.halvings == _MOST_HALVINGS:
                raise UserError(
                    f"Extractor {request.name} runs out of memory even for one input. Lower "
                    "extractor.max_tokens or extractor.picture_size, or set device to cpu."
                ) from None
            loaded.halvings += 1
            log.info(f"{request.name} ran out of memory, and halves its batches.")


def _flag(loaded: Any, texts: dict[str, bytes], what: str) -> dict[str, Entry]:
    flags = getattr(loaded.encoder, f"are_{what}")(list(texts.values()))
    return {key: Entry(bytes([flag])) for key, flag in zip(texts, flags, strict=True)}
