"""Fit one model with one setting and one seed."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from pipeline.errors import UserError
from pipeline.kernels.adam import Adam
from pipeline.kernels.backend import keep_freed_memory
from pipeline.models.common.base import BlendedModel, DirectModel, Model, TrainedModel
from pipeline.models.common.batches import Batch
from pipeline.models.common.data import TrainingData
from pipeline.models.common.mixture import Contribution
from pipeline.models.common.scorers import Scorer
from pipeline.settings import Settings
from pipeline.training.memory import require_memory
from pipeline.training.options import TrainingOptions
from pipeline.training.sampler import BatchSampler
from pipeline.training.stopwatch import stopwatch
from pipeline.training.validation import Validation


class DivergedError(UserError):
    """The loss or the scores stopped being finite."""


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    seconds: float
    """Without compilation and validation."""
    validation: float | None


@dataclass(frozen=True)
class Trial:
    settings: dict[str, Any]
    state: str
    """complete, pruned, out of time or diverged."""
    validation: float | None
    seconds: float
    curve: list[tuple[int, float]]


@dataclass(frozen=True)
class Fit:
    config: Settings
    scorer: Scorer
    validation: float
    best_epoch: int = 0
    epochs: list[Epoch] = field(default_factory=list)
    trials: Sequence[Trial] = ()
    contributions: Sequence[Contribution] = ()


# Shown each epoch; a true answer ends training with the best epoch so far.
Watcher = Callable[[Epoch], bool | None]


@dataclass(frozen=True)
class Job:
    """A kind of model, and all that it is fitted on."""

    kind: type[Model]
    data: TrainingData
    validation: Validation
    options: TrainingOptions
    deadline: float = math.inf
    """On `time.perf_counter`. Training ends with the batch that passes it."""

    def for_epochs(self, epochs: int) -> "Job":
        """Exactly so many, with no choice left to validation."""
        fixed = dict.fromkeys(["epochs", "validate_every"], max(1, epochs))
        return replace(self, options=self.options.model_copy(update=fixed))

    def fit(self, settings: dict[str, Any], seed: int, watch: Watcher = lambda epoch: None) -> Fit:
        if self.kind.uses_content and self.kind.needs_content and not self.data.content.modalities:
            raise UserError(f"{self.kind.__name__} needs item features, but there are none.")
        config = self.kind.config_class().parse(settings)
        require_memory(self.kind, config, self.data)
        keep_freed_memory()
        torch.manual_seed(seed)
        model = self.kind(config, self.data)
        if isinstance(model, DirectModel):
            scorer = model.fit()
            return Fit(config, scorer, self.validation(scorer))
        if isinstance(model, BlendedModel):
            config, scorer, parts = model.fit(self.validation.rows, self.deadline)
            return Fit(config, scorer, self.validation(scorer), contributions=parts)
        assert isinstance(model, TrainedModel)
        return _train(model.to(self.data.device), self, watch)


def run_epoch(
    model: TrainedModel,
    batches: Iterable[Batch],
    optimizer: Adam,
    rate: float,
    deadline: float = math.inf,
) -> float:
    """The mean loss."""
    model.start_epoch()
    # A tensor kept from each step would pin the freed tables' places, and the heap would grow.
    total, steps = torch.zeros((), device=model.data.device), 0
    for batch in batches:
        loss = model.loss(batch)
        loss.backward()
        optimizer.step(rate)
        total += loss.detach()
        steps += 1
        if time.perf_counter() > deadline:
            break
    return float(total) / steps


def _train(model: TrainedModel, job: Job, watch: Watcher) -> Fit:
    config, options, validation = model.config, job.options, job.validation
    batches = BatchSampler(model.data, config.sampler, options.batch_size, model.uses_negatives)
    optimizer = Adam(model.parameters())
    epochs: list[Epoch] = []
    best, stale = None, 0
    for number in range(1, options.epochs + 1):
        rate = config.learning_rate * config.learning_rate_decay ** ((number - 1) / 50)
        with stopwatch() as elapsed:
            loss, score = run_epoch(model, batches, optimizer, rate, job.deadline), None
        if not math.isfinite(loss):
            raise _diverged(model, number)
        last = number == options.epochs or time.perf_counter() > job.deadline
        if last or number % options.validate_every == 0:
            scorer = model.scorer()
            if not (scorer.users.norm() * scorer.items.norm()).isfinite():
                raise _diverged(model, number)
            score, stale = validation(scorer), stale + 1
            if best is None or score > best.validation:
                best, stale = Fit(config, scorer, score, number, epochs), 0
        epochs.append(Epoch(number, loss, elapsed.seconds, score))
        if (watch(epochs[-1]) and best is not None) or 0 < options.patience <= stale or last:
            break
    assert best is not None
    return best


def _diverged(model: TrainedModel, epoch: int) -> DivergedError:
    return DivergedError(
        f"{type(model).__name__} diverged in epoch {epoch}: its loss or scores are not finite. "
        f"Lower its learning_rate (now {model.config.learning_rate:g}) in model_settings."
    )
