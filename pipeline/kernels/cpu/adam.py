"""One Adam step in a single pass over the parameters and both moments."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange, serial
from pipeline.kernels.cpu.rowwise import add_row

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
Real = np.float32


@serial
def updated(
    weight: Real, mean: Real, square: Real, gradient: Real, rate: float, epsilon: float
) -> tuple[Real, Real, Real]:
    mean = np.float32(BETA1) * mean + np.float32(1 - BETA1) * gradient
    square = np.float32(BETA2) * square + np.float32(1 - BETA2) * gradient * gradient
    return weight - rate * mean / (np.sqrt(square) + epsilon), mean, square


@parallel
def dense_step(
    weights: Array, means: Array, squares: Array, gradient: Array, rate: float, epsilon: float
) -> None:
    for k in prange(len(weights)):
        weights[k], means[k], squares[k] = updated(
            weights[k], means[k], squares[k], gradient[k], rate, epsilon
        )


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


@parallel
def sparse_step(
    weights: Array,
    means: Array,
    squares: Array,
    entries: Array,
    gradient: Array,
    rate: float,
    epsilon: float,
) -> None:
    """The dense step for a gradient given by rows. Other rows still move, by their momentum."""
    zeros = np.zeros(weights.shape[1], np.float32)
    for row in prange(len(weights)):
        w, m, s = weights[row], means[row], squares[row]
        g = gradient[entries[row]] if entries[row] >= 0 else zeros
        for k in range(len(w)):
            w[k], m[k], s[k] = updated(w[k], m[k], s[k], g[k], rate, epsilon)
