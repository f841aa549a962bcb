"""The training loop, with early stopping."""

import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from pipeline.kernels.adam import Adam
from pipeline.kernels.clocks import cost_clock
from pipeline.messages.errors import UserError
from pipeline.models.common.base import LoopModel
from pipeline.models.common.fits import Epoch, Fit, Judge
from pipeline.models.common.scorers import SameForAll
from pipeline.training.checkpoints import Resumption
from pipeline.training.options import TrainingOptions
from pipeline.training.stopwatch import stopwatch


class DivergedError(UserError):
    """The loss or the scores stopped being finite."""


# Shown each epoch; a true answer ends training with the best epoch so far.
Watcher = Callable[[Epoch], bool | None]
# In validations: how long a start lasts, and how long a climb needs to show through the noise.
_START = 10
_CLIMB = 5


def run_epoch(
    model: LoopModel,
    batches: Iterable[Any],
    optimizer: Adam,
    rate: float,
    deadline: float = math.inf,
) -> float:
    """The mean loss."""
    model.start_epoch()
    # A tensor kept from each step would pin the freed tables' places, and the heap would grow.
    total = torch.zeros((), device=model.data.device)
    steps = 0
    for batch in batches:
        loss = model.loss(batch)
        loss.backward()
        optimizer.step(rate)
        total += loss.detach()
        steps += 1
        if time.perf_counter() > deadline:
            break
    return float(total) / steps


def train(
    model: LoopModel,
    validation: Judge,
    options: TrainingOptions,
    deadline: float,
    watch: Watcher,
    file: Path | None = None,
) -> Fit:
    """With a `file` for checkpoints, it goes on from there."""
    config = model.config
    floor = 0.0
    size = options.batch(model.data.matrix.nnz, model.most_steps)
    batches = model.batches(size)
    first_rate = options.rate(config.learning_rate, size)
    optimizer = Adam(model.parameters())
    checkpoint = Resumption(file, model, optimizer)
    if options.patience and options.outlast_popularity and model.data.unlisted is None:
        # Contrastive models dip below it for dozens of epochs before they learn.
        floor = validation(SameForAll(torch.tensor(model.data.item_degrees)))

    def is_over(is_told: bool | None) -> bool:
        scores = [x.validation for x in done.epochs if x.validation is not None]
        waits = options.outlast_popularity and is_recovering(scores)
        is_stale = 0 < options.patience <= done.stale and not waits
        is_spent = len(done.epochs) == options.epochs or is_stale
        return done.best is not None and (bool(is_told) or is_spent)

    done = checkpoint.resume()
    is_last = is_over(any([*map(watch, done.epochs)]))
    while not is_last:
        number = len(done.epochs) + 1
        rate = first_rate * config.learning_rate_decay ** ((number - 1) / 50)
        with stopwatch() as elapsed, stopwatch(cost_clock(model.data.device.type)) as cost:
            loss = run_epoch(model, batches, optimizer, rate, deadline)
        if not math.isfinite(loss):
            raise _diverged(model, number)
        is_late = time.perf_counter() > deadline
        score = None
        if is_late or number == options.epochs or number % options.validate_every == 0:
            scorer = model.scorer()
            tables = filter(torch.is_tensor, vars(scorer).values())
            if not math.isfinite(math.prod(table.norm() for table in tables)):
                raise _diverged(model, number)
            score = validation(scorer)
            if done.best is not None and done.best.validation >= floor:
                done.stale += 1
            if done.best is None or score > done.best.validation:
                done.best = Fit(config, scorer, score, number, done.epochs)
                done.stale = 0
        done.epochs.append(Epoch(number, loss, elapsed.seconds, score, cost.seconds))
        is_last = is_over(watch(done.epochs[-1]) or is_late)
        checkpoint.note(done, is_last)
    assert done.best is not None
    return done.best


def is_recovering(scores: list[float]) -> bool:
    """A good start, such as a spectral one, may dip and then climb for long before it is beaten."""
    if len(scores) <= _CLIMB or max(scores[:_START]) < max(scores):
        return False
    return scores[-1] > scores[-1 - _CLIMB]


def _diverged(model: LoopModel, epoch: int) -> DivergedError:
    return DivergedError(
        f"{type(model).__name__} diverged in epoch {epoch}: its loss or scores are not finite. "
        f"Lower its learning_rate (now {model.config.learning_rate:g}) in model_settings."
    )
