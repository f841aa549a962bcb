"""The gradient by which a mixture's weights and exponents are fitted."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange, serial

CUTOFF = 20
SHARPNESS = 4
CUTOFF_SOFTNESS = 5


@serial
def _sigmoid(x: float) -> float:
    return 1 / (1 + np.exp(-x))


@serial
def _by_score(s: Array, hits: Array) -> Array:
    """The slope of one user's smooth nDCG, whose ranks are sums of sigmoids, in each score."""
    count = len(s)
    mean = 0.0
    variance = 1e-12
    for c in range(count):
        mean += s[c] / count
    for c in range(count):
        variance += (s[c] - mean) ** 2 / max(1, count - 1)
    scale = SHARPNESS / np.sqrt(variance)
    slope = np.zeros(count)
    above = np.empty(count)
    # sigmoid(a - b) = e^a / (e^a + e^b), so a pair needs no exponential of its own.
    odds = np.empty(count)
    for c in range(count):
        odds[c] = np.exp(scale * (s[c] - mean))
    for hit in range(count):
        if hits[hit]:
            rank = 0.5
            for c in range(count):
                above[c] = odds[c] / (odds[c] + odds[hit])
                rank += above[c]
            inside = _sigmoid((CUTOFF + 0.5 - rank) / CUTOFF_SOFTNESS)
            log = np.log(1 + rank)
            by_rank = -inside / np.log2(1 + rank) * hits[hit]
            by_rank *= (1 - inside) / CUTOFF_SOFTNESS + 1 / ((1 + rank) * log)
            total = 0.0
            for c in range(count):
                step = scale * by_rank * above[c] * (1 - above[c])
                slope[c] += step
                total += step
            slope[hit] -= total
    along = 0.0  # Scores are divided by their deviation, so stretching them changes nothing.
    for c in range(count):
        along += slope[c] * s[c] / (variance * max(1, count - 1))
    for c in range(count):
        slope[c] -= along * (s[c] - mean)
    return slope


@parallel
def gradients(
    users: Array, scores: Array, items: Array, hits: Array, factors: Array, logs: Array, out: Array
) -> None:
    """`out` comes in with each user's factor on each expert, at [user, expert, 0].

    It gets the slopes in the log of that factor, and in the exponent of the items' `factors`.
    """
    experts, _, count = scores.shape
    for row in prange(len(users)):
        user = users[row]
        parts = np.empty((experts, count), np.float32)
        s = np.zeros(count, np.float32)
        own_items = items[user]
        own_logs = logs[user]
        for e in range(experts):
            weight = out[row, e, 0]
            part = parts[e]
            own = scores[e, user]
            by_item = factors[e]
            for c in range(count):
                part[c] = by_item[np.uint64(own_items[c])]
            for c in range(count):
                part[c] *= weight * own[c]
                s[c] += part[c]
        slope = _by_score(s, hits[user]).astype(np.float32)
        for e in range(experts):
            part = parts[e]
            by_weight = np.float32(0)
            by_exponent = np.float32(0)
            for c in range(count):
                by_weight += slope[c] * part[c]
                by_exponent += slope[c] * part[c] * own_logs[c]
            out[row, e, 0] = by_weight
            out[row, e, 1] = by_exponent
