"""Loops over sparse items x items matrices."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange


@parallel
def mark_largest(starts: Array, values: Array, k: int, kept: Array) -> None:
    """Mark each row's k largest entries; on ties, the earlier ones."""
    for row in prange(len(starts) - 1):
        first, end = starts[row], starts[row + 1]
        if end - first <= k:
            kept[first:end] = True
            continue
        least = np.partition(values[first:end], end - first - k)[end - first - k]
        ties = k
        for entry in range(first, end):
            ties -= values[entry] > least
        for entry in range(first, end):
            kept[entry] = values[entry] > least or (values[entry] == least and ties > 0)
            ties -= values[entry] == least


@parallel
def dense_product(
    starts: Array,
    columns: Array,
    values: Array,
    w_starts: Array,
    w_columns: Array,
    w_values: Array,
    out: Array,
) -> None:
    """out = R @ W, for two CSR matrices."""
    for row in prange(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = 0
        for entry in range(starts[row], starts[row + 1]):
            item, weight = columns[entry], values[entry]
            for other in range(np.uint64(w_starts[item]), np.uint64(w_starts[item + 1])):
                out[row, np.uint32(w_columns[other])] += weight * w_values[other]


@parallel
def add_scaled(out: Array, x: Array, by_row: Array, by_column: Array) -> None:
    for row in prange(len(out)):
        for column in range(out.shape[1]):
            out[row, column] += by_row[row] * by_column[column] * x[row, column]
