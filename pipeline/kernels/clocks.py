"""Costs that do not depend on what else the machine is doing."""

import os
import time
from collections.abc import Callable


def cost_clock(device: str) -> Callable[[], float]:
    """On a CPU, the processor time of all threads. An accelerator's work shows only on the wall."""
    if device == "cpu":
        return time.process_time
    return time.perf_counter


def limit_spinning() -> None:
    """Call it before PyTorch is imported.

    An OpenMP thread spins while it waits for another. On a busy machine those waits are long, and
    would nearly double the processor time.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
