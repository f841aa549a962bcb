"""A pool whose functions run as Ray tasks. Ray schedules them, and reruns those of a lost node."""

import sys
import uuid
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from pipeline.cluster.connection import connect
from pipeline.cluster.pool import Pending, Pool, State, T
from pipeline.messages.errors import UserError
from pipeline.store.files import digest, file_digest

RETRIES = 5

# In a worker: the state of the pool that it served last.
_states: dict[str, Any] = {}


class RayPool(Pool[State]):
    """It connects at the first submission, so a stage that finds all in its cache needs no Ray."""

    is_remote = True

    def __init__(self, build: Callable[[], State], address: str, cpus: int, wants_gpu: bool):
        super().__init__(build)
        self._address = address
        self._cpus = cpus
        self._wants_gpu = wants_gpu
        self._slots = 0

    @property
    def width(self) -> int:
        return max(1, 2 * self._slots)

    def submit(self, function: Callable[..., T], *arguments: Any) -> Pending[T]:
        return partial(_result, self._launch(_packed((function, arguments))))

    @cached_property
    def _launch(self) -> Callable[..., Any]:
        connect(self._address)
        import ray  # Only now: it reads its environment on import.

        have = ray.cluster_resources()
        cpus = self._cpus
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        largest = max(node.get("CPU", 0) for node in nodes)
        if 0 < largest < cpus:
            raise UserError(
                f"cluster.cpus_per_task is {cpus}, but the largest node has {largest:g}. Lower it."
            )
        gpus = int(self._wants_gpu and "GPU" in have)
        self._slots = int(have["GPU"] if gpus else have.get("CPU", 0) // cpus) or 1
        calls = 0  # No limit, so that a worker keeps its state.
        if gpus and any(node.get("GPU", 0) > 1 for node in nodes):
            calls = 1  # CUDA stays on a process's first GPU, whichever Ray gives it next.
        task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_calls=calls, max_retries=RETRIES)(_run)
        # In a list, the reference stays one, and a worker fetches it only to build its state.
        return partial(task.remote, uuid.uuid4().hex, _code(), [ray.put(_packed(self._build))])


def _run(pool: str, code: str, build: list[Any], work: bytes) -> bytes:
    import ray

    if code != _code():
        raise UserError(
            "A node of the cluster has other code than this machine. Install the same release of "
            "multimodal-rec-eval on every node."
        )
    if pool not in _states:
        _states.clear()
        _states[pool] = ray.cloudpickle.loads(ray.get(build[0]))()
        if torch := sys.modules.get("torch"):  # Whoever gets the results may have no GPU.
            ray.util.register_serializer(
                torch.Tensor, serializer=lambda x: x.numpy(force=True), deserializer=torch.tensor
            )
    function, arguments = ray.cloudpickle.loads(work)
    return _packed(function(_states[pool], *arguments))


def _packed(value: Any) -> bytes:
    """Left to itself, Ray would hand over arrays that cannot be written to."""
    import ray

    return ray.cloudpickle.dumps(value)


def _result(reference: Any) -> Any:
    import ray

    try:
        return ray.cloudpickle.loads(ray.get(reference))
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UserError | OSError):
            raise error.cause from None
        if isinstance(error.cause, ImportError):
            raise UserError(f"A node of the cluster lacks a package: {error.cause}.") from None
        raise
    except ray.exceptions.RayError as error:
        raise UserError(
            f"The cluster could not finish a task: {str(error).strip().splitlines()[0]}\n"
            "Check its nodes and run again: finished work is kept."
        ) from None


@cache
def _code() -> str:
    return digest(sorted(map(file_digest, Path(__file__).parents[1].rglob("*.py"))))
