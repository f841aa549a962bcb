"""Products with a CSR matrix, restricted to chosen rows."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange
from pipeline.kernels.cpu.rowwise import add_row
from pipeline.kernels.cpu.simd import LANES, load, multiply, multiply_add, splat, store, total

# Threads take runs of rows in turn, because item rows are far longer than user rows.
STRIPES = 64
RUN = 32


@parallel
def product(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    x: Array,
    plus: Array,
    scale: float,
    out: Array,
) -> None:
    """out = scale * (G @ x + plus)[rows]. An empty `plus` adds nothing."""
    for stripe in prange(STRIPES):
        for first in range(stripe * RUN, len(rows), STRIPES * RUN):
            for k in range(first, min(first + RUN, len(rows))):
                row = rows[k]
                for lane in range(0, x.shape[1], LANES):
                    partial = load(plus, row, lane) if len(plus) else splat(0)
                    for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                        neighbour = load(x, columns[edge], lane)
                        partial = multiply_add(splat(values[edge]), neighbour, partial)
                    store(out, k, lane, multiply(splat(scale), partial))


@parallel
def transposed_product(
    starts: Array, columns: Array, values: Array, rows: Array, x: Array, parts: int, out: Array
) -> None:
    """out = G[rows].T @ x. Each part owns a range of the output, so no two threads collide."""
    for part in prange(parts):
        low = len(out) * part // parts
        high = len(out) * (part + 1) // parts
        for target in range(low, high):
            for lane in range(0, x.shape[1], LANES):
                store(out, target, lane, splat(0))
        for k in range(len(rows)):
            for edge in range(np.uint64(starts[rows[k]]), np.uint64(starts[rows[k] + 1])):
                if low <= columns[edge] < high:
                    add_row(out, columns[edge], values[edge], x, k)


@parallel
def edge_dots(starts: Array, columns: Array, rows: Array, a: Array, b: Array, out: Array) -> None:
    """For each edge from rows[k] to a column c, out[edge] = a[k] · b[c]."""
    for stripe in prange(STRIPES):
        for first in range(stripe * RUN, len(rows), STRIPES * RUN):
            for k in range(first, min(first + RUN, len(rows))):
                for edge in range(np.uint64(starts[rows[k]]), np.uint64(starts[rows[k] + 1])):
                    partial = splat(0)
                    for lane in range(0, a.shape[1], LANES):
                        other = load(b, columns[edge], lane)
                        partial = multiply_add(load(a, k, lane), other, partial)
                    out[edge] = total(partial)
