"""The best columns of each row of scores."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pipeline.kernels.cpu.compiler import Array, parallel, prange
from pipeline.kernels.cpu.simd import LANES, lanes_above, load, splat


@parallel
def top_k(scores: Array, starts: Array, columns: Array, items: Array, best: Array) -> None:
    """Fill `items` and `best`, which start at -1 and -inf, skipping each row's CSR columns."""
    width = scores.shape[1]
    last = items.shape[1] - 1
    for row in prange(len(scores)):
        for edge in range(starts[row], starts[row + 1]):
            scores[row, columns[edge]] = -np.inf
        for lane in range(0, width, LANES):
            hopeful = lanes_above(load(scores, row, lane), splat(best[row, last]))
            while hopeful:
                item = lane + np.int64(trailing_zeros(hopeful))
                hopeful &= hopeful - np.uint64(1)
                if item < width and scores[row, item] > best[row, last]:
                    score = scores[row, item]
                    place = last
                    while place > 0 and best[row, place - 1] < score:
                        best[row, place] = best[row, place - 1]
                        items[row, place] = items[row, place - 1]
                        place -= 1
                    best[row, place] = score
                    items[row, place] = item
