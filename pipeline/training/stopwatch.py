"""Timing that leaves out the one-off compilation of kernels."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from numba.core import event


@dataclass
class Elapsed:
    seconds: float = 0.0


@contextmanager
def stopwatch() -> Iterator[Elapsed]:
    """The result is filled in when the block ends."""
    elapsed, start = Elapsed(), time.perf_counter()
    compiling: list[float] = []
    with event.install_timer("numba:compiler_lock", compiling.append):
        yield elapsed
    elapsed.seconds = time.perf_counter() - start - sum(compiling)
