"""Products of tall matrices with narrow ones, the shape of every layer in a recommender.

They read chosen rows in place, where a BLAS call needs a copy, and stay in our thread pool.
"""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange, serial
from pipeline.kernels.cpu.simd import LANES, load, multiply_add, prefetch, splat, store

TILE = 6
# Columns that are finished while a tile's left-hand rows are in the L1 cache.
SPAN = 64
# Terms of a sum taken at a time: their slice of the right-hand matrix stays in the L1 cache.
DEPTH = 96
ROW_BLOCK = 8 * TILE
PANEL = 128 * TILE
AHEAD = 32


@serial
def accumulate(
    left: Array,
    starts: Array,
    steps: Array,
    right: Array,
    first: int,
    out: Array,
    top: int,
    ahead: int,
    shift: int,
) -> None:
    """out[top + i, shift:] += Σ_k left[starts[i] + steps[k]] * right[first + k], for a flat `left`.

    The two offset lists let one loop serve plain, gathered and transposed left-hand matrices.
    Memory that lies `ahead` of each term is fetched early, as hardware cannot follow so many rows.
    """
    last = len(starts) - 1
    width = min(right.shape[1], out.shape[1] - shift)
    for span in range(0, width, SPAN):
        for i in range(0, len(starts), TILE):
            # A short last tile repeats its final row, which writes the same value again.
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            i4, i5 = min(i + 4, last), min(i + 5, last)
            a0, a1, a2 = starts[i], starts[i1], starts[i2]
            a3, a4, a5 = starts[i3], starts[i4], starts[i5]
            for own in range(span, min(span + SPAN, width), LANES):
                column = shift + own
                s0, s1 = load(out, top + i, column), load(out, top + i1, column)
                s2, s3 = load(out, top + i2, column), load(out, top + i3, column)
                s4, s5 = load(out, top + i4, column), load(out, top + i5, column)
                for k in range(len(steps)):
                    b = load(right, first + k, own)
                    step = steps[k]
                    if ahead:
                        prefetch(left, a0 + step + np.uint64(ahead))
                    s0 = multiply_add(splat(left[a0 + step]), b, s0)
                    s1 = multiply_add(splat(left[a1 + step]), b, s1)
                    s2 = multiply_add(splat(left[a2 + step]), b, s2)
                    s3 = multiply_add(splat(left[a3 + step]), b, s3)
                    s4 = multiply_add(splat(left[a4 + step]), b, s4)
                    s5 = multiply_add(splat(left[a5 + step]), b, s5)
                store(out, top + i, column, s0)
                store(out, top + i1, column, s1)
                store(out, top + i2, column, s2)
                store(out, top + i3, column, s3)
                store(out, top + i4, column, s4)
                store(out, top + i5, column, s5)


@serial
def offsets(count: int, stride: int) -> Array:
    """Unsigned, so that indexing with them needs no check for negative values."""
    result = np.empty(count, np.uint64)
    for i in range(count):
        result[i] = i * stride
    return result


@parallel
def rows_times(x: Array, starts: Array, weight: Array, bias: Array, out: Array) -> None:
    """out = x[rows] @ weight + bias, where `starts` holds the rows' offsets in the flat x."""
    steps = offsets(len(weight), 1)
    for block in prange((len(starts) + ROW_BLOCK - 1) // ROW_BLOCK):
        top = block * ROW_BLOCK
        rows = starts[top : top + ROW_BLOCK]
        for row in range(top, top + len(rows)):
            for column in range(0, out.shape[1], LANES):
                store(out, row, column, load(bias, 0, column))
        for first in range(0, len(weight), 8 * DEPTH):
            accumulate(x, rows, steps[first : first + 8 * DEPTH], weight, first, out, top, 0, 0)


@parallel
def rows_times_wide(x: Array, starts: Array, weight: Array, bias: Array, out: Array) -> None:
    """The same sums. A wide weight's rows lie far apart, so each span of it is copied together."""
    steps = offsets(len(weight), 1)
    spans = (out.shape[1] + SPAN - 1) // SPAN
    for task in prange(spans * ((len(starts) + PANEL - 1) // PANEL)):
        top = task // spans * PANEL
        shift = task % spans * SPAN
        rows = starts[top : top + PANEL]
        width = min(SPAN, out.shape[1] - shift)
        packed = np.empty((min(len(weight), 4 * DEPTH), SPAN), np.float32)
        for row in range(top, top + len(rows)):
            for column in range(shift, shift + width, LANES):
                store(out, row, column, load(bias, 0, column))
        for first in range(0, len(weight), len(packed)):
            some = steps[first : first + len(packed)]
            for k in range(len(some)):
                for column in range(0, width, LANES):
                    store(packed, k, column, load(weight, first + k, shift + column))
            accumulate(x, rows, some, packed, 0, out, top, 0, shift)


@parallel
def transposed_rows_times(x: Array, starts: Array, right: Array, parts: Array) -> None:
    """Add x[rows].T @ right to `parts`, each of which takes an equal share of the rows."""
    columns = offsets(parts.shape[1], 1)
    share = (len(starts) + len(parts) - 1) // len(parts)
    panels = (len(columns) + PANEL - 1) // PANEL
    for task in prange(len(parts) * panels):
        part = task // panels
        top = task % panels * PANEL
        end = min((part + 1) * share, len(starts))
        for first in range(part * share, end, DEPTH):
            rows = starts[first : min(first + DEPTH, end)]
            accumulate(
                x, columns[top : top + PANEL], rows, right, first, parts[part], top, AHEAD, 0
            )
