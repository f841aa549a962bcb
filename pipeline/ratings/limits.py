"""Run a command under a time and a memory limit that cover its children too."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_POLL_SECONDS = 0.1


class Usage(NamedTuple):
    exit_code: int
    exceeded: str | None
    """The limit that ended it, if one did."""
    seconds: float
    peak_bytes: int


def supervise(
    command: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    seconds: float,
    memory: float,
) -> Usage:
    """Its output goes to the folder's output.log. Nothing that it started outlives the call."""
    start = time.perf_counter()
    peak = 0
    exceeded = None
    with (folder / "output.log").open("wb") as log:
        process = psutil.Popen(
            command,
            cwd=folder,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    # Remembered, because a child may leave the process group and outlive its parent.
    family: set[psutil.Process] = {process}
    try:
        while not exceeded and process.poll() is None:
            with suppress(psutil.Error):
                family.update(process.children(recursive=True))
            family = {member for member in family if member.is_running()}
            peak = max(peak, sum(map(_resident_bytes, family)))
            if peak > memory:
                exceeded = "memory limit"
            elif time.perf_counter() - start > seconds:
                exceeded = "time limit"
            else:
                time.sleep(_POLL_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.Error):
                member.kill()
    return Usage(process.wait(), exceeded, time.perf_counter() - start, peak)


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
