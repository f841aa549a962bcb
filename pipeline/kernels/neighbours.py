"""Nearest neighbours by cosine: exact in blocks, or through FAISS for large catalogues."""

import sys

import torch
from torch import Tensor

from pipeline.kernels.backend import view
from pipeline.kernels.dense import linear
from pipeline.kernels.ranking import by_blocks, top_k
from pipeline.kernels.rows import normalize

# Exact search is quadratic, but on a CPU its dense products win up to about this many rows.
MOST_EXACT_ROWS = 100_000


@torch.no_grad()
def nearest_neighbours(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's k most similar rows, itself included, best first, and their cosines."""
    # On macOS, FAISS brings a second OpenMP runtime, which crashes beside PyTorch's.
    is_large = x.is_cpu and len(x) > MOST_EXACT_ROWS and sys.platform != "darwin"
    search = approximate if is_large else exact
    return search(normalize(x), min(k, len(x)))


def exact(unit: Tensor, k: int, queries: Tensor | None = None) -> tuple[Tensor, Tensor]:
    queries = unit if queries is None else queries
    transposed = unit.T.contiguous()
    shape = len(queries), len(unit)
    return by_blocks(lambda x: top_k(linear(queries[x], transposed), k), shape, k, unit.device)


def approximate(unit: Tensor, k: int) -> tuple[Tensor, Tensor]:
    import faiss  # It brings its own thread pool, so it is loaded only when needed.

    index = faiss.IndexHNSWFlat(unit.shape[1], 24, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction = 64
    index.hnsw.efSearch = max(64, 2 * k)
    index.add(view(unit))
    cosines, items = map(torch.from_numpy, index.search(view(unit), k))
    if len(short := (items < 0).any(1).nonzero()[:, 0]):  # Among many duplicates, it finds too few.
        items[short], cosines[short] = exact(unit, k, unit[short])
    return items, cosines
