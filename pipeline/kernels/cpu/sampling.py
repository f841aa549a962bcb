"""Random draws as hashes of a seed and a position, so that threads need no shared state."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange, serial


@serial
def random_bits(seed: int, position: int) -> np.uint64:
    """SplitMix64's output at a position of its stream."""
    bits = np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@serial
def unit_interval(seed: int, position: int) -> np.float32:
    return np.float32(np.int32(random_bits(seed, position) >> np.uint64(40))) * np.float32(2**-24)


@parallel
def uniform(seed: int, out: Array) -> None:
    for position in prange(len(out)):
        out[position] = unit_interval(seed, position)


@parallel
def dropout(x: Array, rate: float, seed: int, out: Array) -> None:
    threshold = np.float32(rate)
    scale = np.float32(1 / (1 - rate))
    for position in prange(len(x)):
        kept = unit_interval(seed, position) >= threshold
        out[position] = x[position] * (scale if kept else np.float32(0))


@parallel
def negatives(
    starts: Array, columns: Array, users: Array, candidates: Array, seed: int, out: Array
) -> None:
    """For each user, a uniform candidate outside their row of a CSR matrix with sorted rows."""
    for k in prange(len(users)):
        seen = columns[starts[users[k]] : starts[users[k] + 1]]
        position = np.int64(k)
        while True:
            item = candidates[random_bits(seed, position) % np.uint64(len(candidates))]
            place = np.searchsorted(seen, item)
            if place == len(seen) or seen[place] != item:
                break
            position += len(users)
        out[k] = item


@serial
def distinct(values: Array, bound: int, places: Array) -> tuple[Array, Array]:
    """The sorted distinct values below `bound`, and their counts. Fills in each value's place."""
    slots = np.zeros(bound, np.int32)
    for value in values:
        slots[value] += 1
    found, counts = np.empty(len(values) + 1, np.int64), np.empty(len(values) + 1, np.float32)
    size = 0
    for value in range(bound):
        count = slots[value]
        found[size] = value
        counts[size] = count
        slots[value] = size
        size += count > 0
    for k in range(len(values)):
        places[k] = slots[values[k]]
    return found[:size], counts[:size]
