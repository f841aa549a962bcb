"""Where work runs."""

from collections.abc import Callable

from pydantic import Field

from pipeline.cluster.pool import Pool, State
from pipeline.settings import Settings


class ClusterOptions(Settings):
    address: str | None = None
    """null (no Ray), local (a private Ray), auto or HOST:PORT (a running cluster)."""
    cpus_per_task: int = Field(1, ge=1)
    """The cores that each task gets."""

    def pool(self, build: Callable[[], State], wants_gpu: bool = False) -> Pool[State]:
        if self.address is None:
            return Pool(build)
        from pipeline.cluster.tasks import RayPool

        return RayPool(build, self.address, self.cpus_per_task, wants_gpu)


LOCAL = ClusterOptions()
