"""How every CPU kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba
import torch  # noqa: F401  Loaded first, so that numba joins PyTorch's OpenMP thread pool.
from numpy.typing import NDArray

Array = NDArray[Any]
Kernel = Callable[..., Any]

# Sums may be reordered, but NaN and infinity must survive, so that divergence is noticed.
_OPTIONS = {"cache": True, "fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}

serial: Callable[[Kernel], Kernel] = numba.njit(**_OPTIONS)
parallel: Callable[[Kernel], Kernel] = numba.njit(parallel=True, **_OPTIONS)
prange: Callable[[int], range] = numba.prange
