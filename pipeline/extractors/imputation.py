"""Items without a vector get the mean of the others, or of those that were taken with them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from more_itertools import chunked
from scipy import sparse

from pipeline.store.features import CHUNK_ITEMS, Chunk, Matrix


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


def imputed_matrix(chunks: Iterable[Chunk], ids: pd.Index) -> Matrix:
    """A row for each of these items, in their order. `chunks` holds at least one, and no other."""
    imputer = Imputer(ids)
    found, vectors = zip(*imputer.watch(chunks), *imputer.means(), strict=True)
    return np.concatenate(vectors)[pd.Index([x for some in found for x in some]).get_indexer(ids)]


def with_neighbours_means(vectors: Matrix, lacks: np.ndarray, taken: sparse.csr_array) -> Matrix:
    """`taken` is users x items. An item that was taken with no other keeps the row that it has."""
    found = vectors.copy()
    takers = taken.T.tocsr()
    others = taken[:, ~lacks]
    known = vectors[~lacks]
    for items in map(np.array, chunked(np.flatnonzero(lacks), CHUNK_ITEMS)):
        neighbours = (takers[items] @ others).sign()
        counts = neighbours.sum(1)
        found[items[counts > 0]] = (neighbours @ known)[counts > 0] / counts[counts > 0, None]
    return found
