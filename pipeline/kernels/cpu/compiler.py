"""How every CPU kernel is compiled."""

import os
import threading
import zlib
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import torch  # Loaded first, so that numba joins PyTorch's OpenMP thread pool.
from numpy.typing import NDArray

Array = NDArray[Any]
Kernel = Callable[..., Any]

# Sums may be reordered, but NaN and infinity must survive, so that divergence is noticed.
_OPTIONS = {"cache": True, "fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}

_SOURCES = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))


def serial(function: Kernel) -> Kernel:
    """Inlined into other kernels: a call would pass every array field by field."""
    return _compiled(function, forceinline=True)


def parallel(function: Kernel, **options: bool) -> Kernel:
    """Safe to call from several threads, and from a forked process."""
    alone = FunctionType(function.__code__, function.__globals__)
    alone.__qualname__ = f"{function.__qualname__}_alone"
    on_one_thread = _compiled(alone, **options)
    on_all = _compiled(function, parallel=True, **options)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if _Threads.are_lost:
            return on_one_thread(*arguments)
        _Threads.have_started = True
        with _Threads.turn:
            return on_all(*arguments)

    return call


def parallel_as_written(function: Kernel) -> Kernel:
    """Its sums keep their order and rounding, so ties fall alike on every processor."""
    return parallel(function, fastmath=False)


class _Threads:
    """numba's fallback pool aborts on two callers, and GNU OpenMP's does not survive a fork."""

    turn = threading.Lock()
    have_started = are_lost = False

    @classmethod
    def after_fork(cls) -> None:
        if cls.have_started:
            cls.are_lost = True
            torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Threads.after_fork)


def _compiled(function: Kernel, **options: bool) -> Kernel:
    # numba's disk cache watches only a kernel's own file, not those of the kernels that it inlines.
    function.__qualname__ += f"_{zlib.crc32(_SOURCES):08x}"
    try:
        return numba.njit(**_OPTIONS | options)(function)
    except RuntimeError:  # No folder can be written, so each process compiles for itself.
        return numba.njit(**_OPTIONS | options | {"cache": False})(function)


prange: Callable[[int], range] = numba.prange
