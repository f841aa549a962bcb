"""The state of a fit between epochs, so that a killed run goes on to the same bytes."""

import random
import time
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path

import numpy as np
import torch

from pipeline.kernels.adam import Adam
from pipeline.messages.errors import UserError
from pipeline.models.common.base import LoopModel
from pipeline.models.common.fits import Epoch, Fit
from pipeline.store.arrays import load_tree, save_tree

SECONDS_BETWEEN = 30


@dataclass
class Progress:
    epochs: list[Epoch] = field(default_factory=list)
    best: Fit | None = None
    stale: int = 0
    """Validations since the best."""


class Resumption:
    def __init__(self, path: Path | None, model: LoopModel, optimizer: Adam) -> None:
        """Only a CPU gives the same bytes again, so no other device keeps one."""
        self._path = path if model.data.device.type == "cpu" else None
        self._model = model
        self._optimizer = optimizer
        self._started = self._written = time.monotonic()

    def resume(self) -> Progress:
        """A damaged file counts as absent."""
        with suppress(UserError):
            if self._path and self._path.exists():
                state = load_tree(self._path, "checkpoint", lambda _: None)
                self._model.load_state_dict(state["weights"])
                self._optimizer.restore(state["optimizer"])
                torch.set_rng_state(state["torch"])
                np.random.set_state(tuple(state["numpy"]))
                version, words, spare = state["python"]
                random.setstate((version, tuple(words), spare))
                epochs = [Epoch(*x) for x in state["epochs"]]
                best = state["best"] and Fit(self._model.config, epochs=epochs, **state["best"])
                return Progress(epochs, best, state["stale"])
        return Progress()

    def note(self, progress: Progress, is_last: bool) -> None:
        """A long fit's end is kept too, for when a later seed or trial is killed."""
        since = self._started if is_last else self._written
        if not self._path or time.monotonic() - since < SECONDS_BETWEEN:
            return
        best = progress.best
        state = {
            "weights": dict(self._model.state_dict()),
            "optimizer": self._optimizer.state(),
            **{"torch": torch.get_rng_state(), "numpy": np.random.get_state()},
            **{"python": random.getstate(), "epochs": [*map(astuple, progress.epochs)]},
            "best": best and {x: getattr(best, x) for x in ("scorer", "validation", "best_epoch")},
            "stale": progress.stale,
        }
        save_tree(self._path, "checkpoint", state)
        self._written = time.monotonic()
