"""Masked top-k over blocks of rows."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.kernels.backend import is_compiled, view
from pipeline.kernels.cpu import ranking

# Scores held at a time: few enough for a CPU's cache, and enough to keep an accelerator busy.
_CPU_SCORES = 1 << 21
ACCELERATOR_SCORES = 1 << 26


def row_blocks(rows: int, columns: int, device: torch.device) -> Iterator[slice]:
    """Slices that cover a rows x columns matrix without ever holding it."""
    budget = _CPU_SCORES if device.type == "cpu" else ACCELERATOR_SCORES
    size = max(1, budget // columns // 96) * 96
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def by_blocks(
    best_of: Callable[[slice], tuple[Tensor, Tensor]],
    shape: tuple[int, int],
    k: int,
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """Each block's `top_k`, joined. In a list, they would pin the freed blocks' heap space."""
    items = torch.empty(shape[0], k, dtype=torch.int64, device=device)
    best = torch.empty(shape[0], k, device=device)
    for block in row_blocks(*shape, device):
        items[block], best[block] = best_of(block)
    return items, best


def top_k(
    scores: Tensor, k: int, masked: sparse.csr_array | None = None, unlisted: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each row's best k columns that are not masked or unlisted. May overwrite `scores`.

    Ties go to the lower column. A row with too few columns left is padded with -1 and -inf.
    """
    if unlisted is not None:
        scores.masked_fill_(unlisted.to(scores.device), -torch.inf)
    masked = sparse.csr_array(tuple(scores.shape)) if masked is None else masked
    items = torch.full((len(scores), k), -1, device=scores.device)
    best = scores.new_full((len(scores), k), -torch.inf)
    if is_compiled(scores):
        starts = masked.indptr.astype(np.int64)
        columns = masked.indices.astype(np.int64)
        ranking.top_k(view(scores), starts, columns, view(items), view(best))
        return items, best
    entries = torch.tensor(np.array(masked.tocoo().coords), dtype=torch.int64, device=scores.device)
    scores[entries[0], entries[1]] = -torch.inf
    ordered, order = scores.sort(dim=1, descending=True, stable=True)
    width = min(k, scores.shape[1])
    best[:, :width] = ordered[:, :k]
    items[:, :width] = order[:, :k]
    return items.masked_fill_(best == -torch.inf, -1), best
