"""A Ray cluster on loopback: a head that runs no task, and workers with their own caches."""

import contextlib
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import psutil

from pipeline.cluster.connection import private_environment
from tests.projects import REPOSITORY

# A lost node is noticed within seconds.
_HEALTH = {"initial_delay_ms": "1000", "period_ms": "500", "failure_threshold": "8"}


class Nodes:
    """While it is open, a process that inherits the environment can join `address`."""

    def __init__(self, workers=2):
        self._count, self._started, self._workers = workers, 0, []

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(private_environment())
            # Its sockets' paths must be short.
            folder = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
            self.folder = Path(stack.enter_context(folder))
            stack.enter_context(patch.dict(os.environ, RAY_TMPDIR=str(self.folder)))
            from ray.cluster_utils import Cluster  # Only now: Ray reads its environment on import.

            self._cluster = Cluster(shutdown_at_exit=False)
            stack.callback(self._cluster.shutdown)
            self._start(num_cpus=0, include_dashboard=False)
            self.address = self._cluster.address
            for _ in range(self._count):
                self.add_worker()
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_):
        self._close()

    def add_worker(self):
        self._workers.append(self._start(num_cpus=1))

    def kill_a_busy_worker(self):
        """The whole node, while it runs a task."""
        busy = wait_for(lambda: next(filter(_is_busy, self._workers), None))
        self._workers.remove(busy)
        for process in [busy, *busy.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _start(self, **options):
        """Gives the node's raylet, the parent of its workers."""
        (home := self.folder / f"node{self._started}").mkdir()
        self._started += 1
        own = {f"RAY_health_check_{name}": value for name, value in _HEALTH.items()}
        own |= {"RECEVAL_CACHE": str(home), "PYTHONPATH": str(REPOSITORY)}
        with patch.dict(os.environ, own), contextlib.chdir(home):
            node = self._cluster.add_node(node_ip_address="127.0.0.1", **options)
        return psutil.Process(node.all_processes["raylet"][0].process.pid)


def wait_for(condition, seconds=180):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)
    return result


def _is_busy(raylet):
    with contextlib.suppress(psutil.Error):
        titles = (" ".join(child.cmdline()) for child in raylet.children(recursive=True))
        return any(title.startswith("ray::_run") for title in titles)
