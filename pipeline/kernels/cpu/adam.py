"""One Adam step in a single pass over the parameters and both moments."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange, serial
from pipeline.kernels.cpu.rowwise import add_row
from pipeline.kernels.cpu.simd import (
    LANES,
    add,
    divide,
    load,
    multiply,
    multiply_add,
    root,
    splat,
    store,
)

BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8


@serial
def update_row(
    weights: Array,
    means: Array,
    squares: Array,
    row: int,
    gradient: Array,
    entry: int,
    rate: float,
    epsilon: float,
) -> None:
    """The row's gradient is gradient[entry], or zero for a negative entry."""
    for lane in range(0, weights.shape[1], LANES):
        mean = multiply(splat(BETA1), load(means, row, lane))
        square = multiply(splat(BETA2), load(squares, row, lane))
        if entry >= 0:
            g = load(gradient, entry, lane)
            mean = multiply_add(splat(1 - BETA1), g, mean)
            square = multiply_add(splat(1 - BETA2), multiply(g, g), square)
        direction = divide(mean, add(root(square), splat(epsilon)))
        store(weights, row, lane, multiply_add(splat(-rate), direction, load(weights, row, lane)))
        store(means, row, lane, mean)
        store(squares, row, lane, square)


@parallel
def step(
    weights: Array,
    means: Array,
    squares: Array,
    gradient: Array,
    entries: Array,
    rate: float,
    epsilon: float,
) -> None:
    """`entries` locates each row in a sparse gradient, and is empty for a dense one.

    Rows without a gradient still move, by their momentum.
    """
    for row in prange(len(weights)):
        entry = np.int64(entries[row]) if len(entries) else np.int64(row)
        update_row(weights, means, squares, row, gradient, entry, rate, epsilon)


@serial
def merge_repeats(rows: Array, gradient: Array, size: int) -> Array:
    """Sum a row's repeats into its first entry. Gives each row's entry, or -1."""
    entries = np.full(size, -1, np.int32)
    for k in range(len(rows)):
        if entries[rows[k]] < 0:
            entries[rows[k]] = k
        else:
            add_row(gradient, entries[rows[k]], np.float32(1), gradient, k)
    return entries
