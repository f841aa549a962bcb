"""Scores in each row's deviations, and logarithmic far from its mean."""

import numpy as np

from pipeline.kernels.cpu.compiler import Array, parallel, prange, serial

_F = np.float32
# The bits of √½, from which on a float's exponent is counted.
_ROOT_HALF = 0x3F3504F3


@serial
def _log(x: float) -> np.float32:
    """Unlike the library's, it runs on whole vectors. With x = m 2ⁿ, log m = 2 atanh t."""
    bits = _F(x).view(np.int32)
    n = np.int32(np.int32(bits - _ROOT_HALF) >> 23)
    m = np.int32(bits - np.int32(n << 23)).view(_F)
    t = (m - _F(1)) / (m + _F(1))
    q = t * t
    return _F(n) * _F(0.69314718) + t * (_F(2) + q * (_F(2 / 3) + q * (_F(2 / 5) + q * _F(2 / 7))))


@parallel
def add_linked(out: Array, scores: Array, by_row: Array, by_column: Array, unit: float) -> None:
    """scores becomes asinh(z / unit), and out gains (by_row + by_column) times that."""
    count = scores.shape[1]
    for row in prange(len(scores)):
        s = scores[row]
        total = out[row]
        first = s[0]  # Counted from it, a row of equal scores is exactly flat.
        shift = _F(0)
        for c in range(count):
            shift += s[c] - first
        mean = first + shift / _F(count)
        squares = _F(0)
        for c in range(count):
            squares += (s[c] - mean) * (s[c] - mean)
        scale = _F(1 / unit) / max(_F(1e-9), np.sqrt(squares / _F(max(1, count - 1))))
        slope = by_row[row]
        for c in range(count):
            z = (s[c] - mean) * scale
            linked = np.copysign(_log(abs(z) + np.sqrt(z * z + _F(1))), z)
            s[c] = linked
            total[c] += (slope + by_column[c]) * linked
