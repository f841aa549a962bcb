"""The terms of a contrastive loss for one block of anchors, made and used while in cache."""

from pipeline.kernels.cpu.compiler import Array, parallel, prange
from pipeline.kernels.cpu.dense import DEPTH, accumulate, offsets
from pipeline.kernels.cpu.simd import LANES, add, exp, load, splat, store


@parallel
def exponentials(
    y: Array, shift: Array, anchors: Array, terms: Array, sums: Array, pulls: Array
) -> None:
    """terms = exp(y @ anchors + shift). Each part adds its share of Σ terms and of termsᵀ @ y."""
    width, count = anchors.shape
    flat_y, flat_terms = y.reshape(-1), terms.reshape(-1)
    y_rows, term_rows = offsets(len(y), width), offsets(len(y), count)
    steps = offsets(max(width, count), 1)
    share = (len(y) + len(sums) - 1) // len(sums)
    for part in prange(len(sums)):
        end = min((part + 1) * share, len(y))
        for top in range(part * share, end, DEPTH):
            bottom = min(top + DEPTH, end)
            for row in range(top, bottom):
                for lane in range(0, count, LANES):
                    store(terms, row, lane, splat(shift[row]))
            accumulate(flat_y, y_rows[top:bottom], steps[:width], anchors, 0, terms, top, 0, 0)
            for lane in range(0, count, LANES):
                total = load(sums, part, lane)
                for row in range(top, bottom):
                    term = exp(load(terms, row, lane))
                    store(terms, row, lane, term)
                    total = add(total, term)
                store(sums, part, lane, total)
            accumulate(
                flat_terms, steps[:count], term_rows[top:bottom], y, top, pulls[part], 0, 0, 0
            )


@parallel
def add_product(terms: Array, x: Array, out: Array) -> None:
    """out += terms @ x."""
    flat = terms.reshape(-1)
    rows = offsets(len(terms), len(x))
    steps = offsets(len(x), 1)
    for block in prange((len(rows) + DEPTH - 1) // DEPTH):
        top = block * DEPTH
        accumulate(flat, rows[top : top + DEPTH], steps, x, 0, out, top, 0, 0)
