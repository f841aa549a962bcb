"""Run one adapter on task.npz, and write predictions.npy. Or print libraries' versions."""

from __future__ import annotations

import importlib
import json
import os
import random
import signal
import sys
import threading
import time
from importlib import metadata
from pathlib import Path


def versions(libraries: list[str]) -> None:
    found: dict[str, str] = {}
    for library in libraries:
        for name in (library, f"{library}-cpu"):
            for distribution in metadata.distributions(name=name):
                found.setdefault(library, distribution.version)
    print(json.dumps(found))


def run(adapter: str, argument: str, seed: int, budget_seconds: float) -> None:
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    try:
        import numpy as np

        from pipeline.ratings.worker.task import Task

        random.seed(seed)
        np.random.seed(seed)
        module, _, function = adapter.rpartition(".")
        predict = getattr(importlib.import_module(f"pipeline.ratings.{module}"), function)
        task = Task.read(Path("task.npz"), seed, budget_seconds)
        predictions = predict(task, argument) if argument else predict(task)
        np.save("predictions.npy", np.asarray(predictions, dtype=float).ravel())
    except Exception as error:
        kind = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
        is_missing = isinstance(error, ModuleNotFoundError)
        Path("error.json").write_text(json.dumps([is_missing, f"{kind}: {error}"]))
        raise
    # Some libraries leave threads that would keep the process alive.
    sys.stdout.flush()
    os._exit(0)


def _end_with_parent(parent: int) -> None:
    """A killed pipeline must leave no search running."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    if isinstance(request, list):
        versions(request)
    else:
        run(**request)
