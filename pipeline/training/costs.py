"""What fitting costs, wherever it runs."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil

from pipeline.cluster.pool import Pending, Pool, T
from pipeline.kernels.clocks import cost_clock
from pipeline.training.job import Job
from pipeline.training.stopwatch import stopwatch


class Cost(NamedTuple):
    seconds: float
    peak_mb: int
    device: str


class MeteredPool(Pool[Job]):
    """Another pool, and the cost of each result that was taken from it."""

    def __init__(self, pool: Pool[Job]) -> None:
        super().__init__(lambda: pool.state)
        self._pool = pool
        self.is_remote = pool.is_remote
        self.costs: list[Cost] = []

    @property
    def width(self) -> int:
        return self._pool.width

    def submit(self, function: Callable[..., T], *arguments: Any) -> Pending[T]:
        pending = self._pool.submit(metered, function, *arguments)

        def result() -> T:
            value, cost = pending()
            self.costs.append(cost)
            return value

        return result


def metered(job: Job, function: Callable[..., T], *arguments: Any) -> tuple[T, Cost]:
    with stopwatch(cost_clock(job.data.device.type)) as elapsed:
        value = function(job, *arguments)
    return value, Cost(elapsed.seconds, round(_peak_bytes() / 2**20), job.data.device.type)


def _peak_bytes() -> int:
    try:
        import resource
    except ImportError:  # On Windows.
        memory = psutil.Process().memory_info()
        return getattr(memory, "peak_wset", memory.rss)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak
