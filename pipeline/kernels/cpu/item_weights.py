"""Loops over sparse items x items matrices."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, parallel_as_written, prange, serial

_PARTS = 16


@serial
def _kth_largest(values: Array, k: int) -> float:
    """A count by leading bits leaves few values to sort."""
    bits = values.view(np.int32)
    counts = np.zeros(2048, np.int32)
    for place in range(len(bits)):
        counts[max(0, bits[place] >> 20)] += 1
    group = len(counts) - 1
    while counts[group] < k:
        k -= counts[group]
        group -= 1
    near = np.empty(counts[group] + 1, np.float32)
    found = 0
    for place in range(len(bits)):
        near[found] = values[place]
        found += max(0, bits[place] >> 20) == group
    return np.partition(near[:found], found - k)[found - k]


@serial
def _keep_largest(columns: Array, values: Array, out_columns: Array, out_values: Array) -> None:
    ties = len(out_values)
    least = -np.inf
    place = 0
    if len(values) > ties:
        least = _kth_largest(values, ties)
        for n in range(len(values)):
            ties -= values[n] > least
    for n in range(len(values) - 1, -1, -1):
        if values[n] > least or (values[n] == least and ties > 0):
            out_columns[place], out_values[place] = columns[n], values[n]
            place += 1
            ties -= values[n] == least


@parallel_as_written
def pruned_product(
    starts: Array,
    columns: Array,
    values: Array,
    w_starts: Array,
    w_columns: Array,
    w_values: Array,
    by_row: Array,
    by_column: Array,
    shrinkage: float,
    diagonal: float,
    out_starts: Array,
    out_columns: Array,
    out_values: Array,
) -> None:
    """Fill each row of `out` with its largest scaled entries of R W; on ties, those met last.

    With a shrinkage of 0 or more, an entry is divided by that plus the product of its scales.
    """
    for part in prange(_PARTS):
        sums = np.zeros(len(by_column), np.float32)
        owner = np.full(len(by_column), -1, np.int32)
        met = np.empty(len(sums) + 1, np.uint32)
        scaled = np.empty(len(sums), np.float32)
        for row in range(part, len(by_row), _PARTS):
            count = 0
            for entry in range(starts[row], starts[row + 1]):
                item, weight = columns[entry], values[entry]
                for other in range(np.uint64(w_starts[item]), np.uint64(w_starts[item + 1])):
                    met[count] = column = np.uint32(w_columns[other])
                    count += owner[column] != row
                    owner[column] = row
                    sums[column] += weight * w_values[other]
            for n in range(count):
                column = met[n]
                x = sums[column] * diagonal if column == row else sums[column]
                sums[column] = 0
                if shrinkage < 0:
                    scaled[n] = x * by_row[row] * by_column[column]
                else:
                    scaled[n] = x / (by_row[row] * by_column[column] + shrinkage) if x else 0
            first = out_starts[row]
            end = out_starts[row + 1]
            _keep_largest(met, scaled[:count], out_columns[first:end], out_values[first:end])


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
            item = columns[entry]
            weight = by_row[row] * values[entry]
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
