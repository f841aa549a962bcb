"""Sparse items x items matrices, made and applied in memory that grows with the data."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.kernels.backend import view
from pipeline.kernels.cpu import item_weights

_BLOCK_ENTRIES = 1 << 24


def pruned_product(
    left: sparse.csr_array,
    right: sparse.csr_array,
    keep: int,
    adjust: Callable[[sparse.coo_array], np.ndarray] | None = None,
) -> sparse.csr_array:
    """The `keep` largest entries in each row of left @ right, after `adjust` has revalued them."""
    terms = np.concatenate([[0], np.cumsum(np.diff(right.indptr)[left.indices], dtype=np.int64)])
    most_entries = np.minimum(np.diff(terms[left.indptr]), right.shape[1])
    cuts = np.flatnonzero(np.diff(np.cumsum(most_entries) // _BLOCK_ENTRIES)) + 1
    blocks = []
    for start, end in zip([0, *cuts], [*cuts, left.shape[0]], strict=True):
        block = sparse.csr_array(left[start:end] @ right, dtype=np.float32)
        if adjust:
            entries = block.tocoo()
            place = (entries.row + start, entries.col)
            shape = (left.shape[0], right.shape[1])
            block.data = adjust(sparse.coo_array((entries.data, place), shape)).astype(np.float32)
        kept = np.empty(block.nnz, bool)
        item_weights.mark_largest(block.indptr.astype(np.int64), block.data, keep, kept)
        block.data *= kept
        block.eliminate_zeros()
        blocks.append(block.copy())
    whole = sparse.vstack(blocks, format="csr")
    whole.indices, whole.indptr = sparse.safely_cast_index_arrays(whole)
    return whole


def add_product_(
    out: Tensor,
    rows: sparse.csr_array,
    weights: sparse.csr_array,
    by_row: Tensor,
    by_column: Tensor,
) -> None:
    """out += diag(by_row) rows weights diag(by_column), touching only the product's entries."""
    item_weights.add_product(*_operands(rows, weights), *map(view, (by_row, by_column, out)))


def product_at(rows: sparse.csr_array, weights: sparse.csr_array, wanted: Tensor) -> Tensor:
    """Each row's wanted columns of rows @ weights."""
    out = torch.empty(wanted.shape)
    item_weights.product_at(*_operands(rows, weights), view(wanted), view(out))
    return out


def _operands(rows: sparse.csr_array, weights: sparse.csr_array) -> tuple[np.ndarray, ...]:
    left = rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
    return *left, weights.indptr, weights.indices, weights.data


def add_scaled_(out: Tensor, x: Tensor, by_row: Tensor, by_column: Tensor) -> None:
    """out += diag(by_row) x diag(by_column), in one pass."""
    item_weights.add_scaled(*map(view, (out, x, by_row, by_column)))
