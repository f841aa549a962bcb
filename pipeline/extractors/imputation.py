"""One rule for items without a vector, whatever the extractor: the mean of the others."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from more_itertools import chunked

from pipeline.store.features import CHUNK_ITEMS, Chunk


class Imputer:
    def __init__(self, ids: Iterable[str]) -> None:
        self.lacking = dict.fromkeys(ids)
        """The items that `watch` has not met."""
        self.present = 0
        self._total: Any = 0.0

    def watch(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for ids, vectors in chunks:
            self._total = self._total + vectors.sum(0, dtype=np.float64)
            self.present += len(ids)
            for item in ids:
                del self.lacking[item]
            yield ids, vectors

    def means(self) -> Iterator[Chunk]:
        for ids in chunked(self.lacking, CHUNK_ITEMS):
            yield ids, np.tile((self._total / self.present).astype(np.float32), (len(ids), 1))
