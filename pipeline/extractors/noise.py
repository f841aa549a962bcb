"""The control: random vectors that say nothing about their items."""

from collections.abc import Iterable, Iterator

import numpy as np
from more_itertools import chunked

from pipeline.store.features import CHUNK_ITEMS, Chunk
from pipeline.store.files import digest


def noise(ids: Iterable[str], modality: str, width: int) -> Iterator[Chunk]:
    """Of unit length. A vector depends on its own id alone, so filters leave it as it is."""
    for some in chunked(ids, CHUNK_ITEMS):
        streams = (np.random.default_rng(int(digest([modality, item]), 16)) for item in some)
        vectors = np.stack([stream.standard_normal(width, np.float32) for stream in streams])
        yield some, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
