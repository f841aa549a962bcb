"""Loops over sparse items x items matrices."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange

_PARTS = 16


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
def add_product(
    starts: Array,
    columns: Array,
    values: Array,
    w_starts: Array,
    w_columns: Array,
    w_values: Array,
    by_row: Array,
    by_column: Array,
    out: Array,
) -> None:
    """out += diag(by_row) R W diag(by_column), for two CSR matrices."""
    for row in prange(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            item, weight = columns[entry], by_row[row] * values[entry]
            for other in range(np.uint64(w_starts[item]), np.uint64(w_starts[item + 1])):
                column = np.uint32(w_columns[other])
                out[row, column] += weight * w_values[other] * by_column[column]


@parallel
def add_scaled(out: Array, x: Array, by_row: Array, by_column: Array) -> None:
    for row in prange(len(out)):
        for column in range(out.shape[1]):
            out[row, column] += by_row[row] * by_column[column] * x[row, column]


@parallel
def product_at(
    starts: Array,
    columns: Array,
    values: Array,
    w_starts: Array,
    w_columns: Array,
    w_values: Array,
    wanted: Array,
    out: Array,
) -> None:
    """Each row's wanted columns of R W."""
    for part in prange(_PARTS):
        sums = np.zeros(len(w_starts) - 1, np.float32)
        for row in range(part, len(out), _PARTS):
            for place in range(out.shape[1]):  # No other column is ever read.
                sums[wanted[row, place]] = 0
            for entry in range(starts[row], starts[row + 1]):
                item, weight = columns[entry], values[entry]
                for other in range(np.uint64(w_starts[item]), np.uint64(w_starts[item + 1])):
                    sums[np.uint32(w_columns[other])] += weight * w_values[other]
            for place in range(out.shape[1]):
                out[row, place] = sums[wanted[row, place]]
