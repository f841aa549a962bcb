"""Sparse items x items matrices, made and applied in memory that grows with the data."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.kernels.backend import view
from pipeline.kernels.cpu import item_weights, link


def pruned_product(
    left: sparse.csr_array,
    right: sparse.csr_array,
    keep: int,
    scales: tuple[np.ndarray, np.ndarray] | None = None,
    shrinkage: float | None = None,
    diagonal: bool = True,
) -> sparse.csr_array:
    """The `keep` largest entries in each row of left @ right, times a row's and a column's scale.

    With a `shrinkage`, each entry is instead divided by that plus the product of its scales.
    """
    shape = left.shape[0], right.shape[1]
    terms = np.concatenate([[0], np.cumsum(np.diff(right.indptr)[left.indices], dtype=np.int64)])
    starts = np.concatenate([[0], np.diff(terms[left.indptr]).clip(max=keep).cumsum()])
    columns = np.zeros(starts[-1], np.int32)
    values = np.zeros(starts[-1], np.float32)
    factors = [np.float32(x) for x in scales or map(np.ones, shape)]
    shrink = np.float32(-1 if shrinkage is None else shrinkage)
    operands = [
        part
        for x in (left, right)
        for part in (np.int64(x.indptr), np.int32(x.indices), np.float32(x.data))
    ]
    item_weights.pruned_product(
        *operands, *factors, shrink, np.float32(diagonal), starts, columns, values
    )
    whole = sparse.csr_array((values, columns, starts), shape)
    whole.eliminate_zeros()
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


def add_linked_(
    out: Tensor, scores: Tensor, by_row: Tensor, by_column: Tensor, unit: float
) -> Tensor:
    """Gives L = asinh(z / unit) of each row's standard scores z, and adds it, scaled, to `out`."""
    scores = scores.cpu().float().contiguous()
    link.add_linked(*map(view, (out, scores, by_row, by_column)), float(unit))
    return scores
