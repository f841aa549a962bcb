"""Operations on the rows of a table, each in one pass over memory."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange, serial
from pipeline.kernels.cpu.simd import LANES, load, multiply, multiply_add, splat, store, total

SHORTEST = 1e-12


@serial
def dot(a: Array, i: int, b: Array, j: int) -> float:
    partial = splat(0)
    for lane in range(0, a.shape[1], LANES):
        partial = multiply_add(load(a, i, lane), load(b, j, lane), partial)
    return total(partial)


@serial
def add_row(out: Array, i: int, weight: float, x: Array, j: int) -> None:
    """out[i] += weight * x[j]."""
    for lane in range(0, x.shape[1], LANES):
        store(out, i, lane, multiply_add(splat(weight), load(x, j, lane), load(out, i, lane)))


@parallel
def gather(table: Array, rows: Array, out: Array) -> None:
    for k in prange(len(rows)):
        for lane in range(0, table.shape[1], LANES):
            store(out, k, lane, load(table, rows[k], lane))


@parallel
def add_rows(out: Array, rows: Array, x: Array, parts: int) -> None:
    """out[rows] += x, repeats included."""
    for part in prange(parts):
        low = len(out) * part // parts
        high = len(out) * (part + 1) // parts
        for k in range(len(rows)):
            if low <= rows[k] < high:
                add_row(out, rows[k], np.float32(1), x, k)


@parallel
def normalize(x: Array, inverse_lengths: Array, out: Array) -> None:
    for row in prange(len(x)):
        inverse = np.float32(1) / max(np.sqrt(dot(x, row, x, row)), np.float32(SHORTEST))
        inverse_lengths[row] = inverse
        for lane in range(0, x.shape[1], LANES):
            store(out, row, lane, multiply(splat(inverse), load(x, row, lane)))


@parallel
def normalize_gradient(unit: Array, inverse_lengths: Array, upstream: Array, out: Array) -> None:
    for row in prange(len(unit)):
        clamped = inverse_lengths[row] >= np.float32(1) / np.float32(SHORTEST)
        along = splat(np.float32(0) if clamped else -dot(unit, row, upstream, row))
        for lane in range(0, unit.shape[1], LANES):
            across = multiply_add(along, load(unit, row, lane), load(upstream, row, lane))
            store(out, row, lane, multiply(splat(inverse_lengths[row]), across))


@parallel
def margins(z: Array, user: Array, positive: Array, negative: Array, out: Array) -> None:
    """out = z[user] · (z[positive] - z[negative])."""
    for k in prange(len(user)):
        out[k] = dot(z, user[k], z, positive[k]) - dot(z, user[k], z, negative[k])


@serial
def margins_gradient(
    z: Array, user: Array, positive: Array, negative: Array, upstream: Array, out: Array
) -> None:
    for k in range(len(user)):
        u, i, j = user[k], positive[k], negative[k]
        up = splat(upstream[k])
        down = splat(-upstream[k])
        for lane in range(0, z.shape[1], LANES):
            pull = multiply_add(up, load(z, i, lane), load(out, u, lane))
            store(out, u, lane, multiply_add(down, load(z, j, lane), pull))
            store(out, i, lane, multiply_add(up, load(z, u, lane), load(out, i, lane)))
            store(out, j, lane, multiply_add(down, load(z, u, lane), load(out, j, lane)))
