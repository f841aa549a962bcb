"""Timing that leaves out the one-off compilation of kernels."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from numba.core import event


@dataclass
class Elapsed:
    seconds: float = 0.0


class _Compiling(event.Listener):
    """A kernel compiles those that it calls, so these events nest."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._starts: list[float] = []
        self.seconds = 0.0

    def on_start(self, _: event.Event) -> None:
        self._starts.append(self._clock())

    def on_end(self, _: event.Event) -> None:
        start = self._starts.pop()
        if not self._starts:
            self.seconds += self._clock() - start


@contextmanager
def stopwatch(clock: Callable[[], float] = time.perf_counter) -> Iterator[Elapsed]:
    """The result is filled in when the block ends."""
    elapsed = Elapsed()
    start = clock()
    with event.install_listener("numba:compiler_lock", _Compiling(clock)) as compiling:
        yield elapsed
    elapsed.seconds = clock() - start - compiling.seconds
