"""A Ray cluster on loopback: a head that runs no task, and workers with their own caches."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from pipeline.cluster.connection import private_environment
from tests.projects import REPOSITORY

# A lost node is noticed within seconds.
_HEALTH = {"initial_delay_ms": "1000", "period_ms": "300", "failure_threshold": "8"}


class Nodes:
    def __init__(self, workers=2):
        self._count, self._processes, self.workers = workers, [], []
        self.folder = Path(tempfile.mkdtemp(prefix="ray"))  # Its sockets' paths must be short.
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self):
        try:
            head = ["--head", f"--port={self._port}", "--include-dashboard=false"]
            self._start(*head, "--num-cpus=0", f"--temp-dir={self.folder / 'ray'}")
            for _ in range(self._count):
                self.add_worker()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._processes:
            _kill(process)
        shutil.rmtree(self.folder, ignore_errors=True)

    def add_worker(self):
        self.workers.append(self._start(f"--address={self.address}", "--num-cpus=1"))

    def kill_a_busy_worker(self):
        """The whole node, while it runs a task."""
        busy = wait_for(lambda: next(filter(_is_busy, self.workers), None))
        self.workers.remove(busy)
        _kill(busy)

    def _start(self, *options):
        (home := self.folder / f"node{len(self._processes)}").mkdir()
        command = [Path(sys.executable).with_name("ray"), "start", "--block", *options]
        command += ["--node-ip-address=127.0.0.1", "--object-store-memory=200000000"]
        command += ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
        own = {f"RAY_health_check_{name}": value for name, value in _HEALTH.items()}
        own |= {"RECEVAL_CACHE": str(home), "PYTHONPATH": str(REPOSITORY), "PYTHONUNBUFFERED": "1"}
        with private_environment(), (home / "log").open("wb") as log:
            node = psutil.Popen(command, cwd=home, env=os.environ | own, stdout=log, stderr=log)
        self._processes.append(node)
        wait_for(lambda: node.poll() is not None or b"--block" in (home / "log").read_bytes())
        assert node.poll() is None, (home / "log").read_text()
        return node


def wait_for(condition, seconds=180):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)
    return result


def _is_busy(node):
    with contextlib.suppress(psutil.Error):
        titles = (" ".join(child.cmdline()) for child in node.children(recursive=True))
        return any(title.startswith("ray::_run") for title in titles)


def _kill(node):
    with contextlib.suppress(psutil.Error):
        for process in [node, *node.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()
    node.wait(10)
