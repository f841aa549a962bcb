"""How every CPU kernel is compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import torch  # noqa: F401  Loaded first, so that numba joins PyTorch's OpenMP thread pool.
from numpy.typing import NDArray

Array = NDArray[Any]
Kernel = Callable[..., Any]

# Sums may be reordered, but NaN and infinity must survive, so that divergence is noticed.
_OPTIONS = {"cache": True, "fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}

_SOURCES = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))


def serial(function: Kernel) -> Kernel:
    """Inlined into other kernels: a call would pass every array field by field."""
    return _compiled(function, forceinline=True)


def parallel(function: Kernel) -> Kernel:
    return _compiled(function, parallel=True)


def _compiled(function: Kernel, **options: bool) -> Kernel:
    # numba's disk cache watches only a kernel's own file, not those of the kernels that it inlines.
    function.__qualname__ += f"_{zlib.crc32(_SOURCES):08x}"
    return numba.njit(**_OPTIONS, **options)(function)


prange: Callable[[int], range] = numba.prange
