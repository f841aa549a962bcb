"""Choose a model's settings on validation, by grid or by Optuna."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from itertools import count, islice, product
from typing import Any, Protocol

import numpy as np

from pipeline.cluster.pool import Pending, Pool
from pipeline.messages.errors import UserError
from pipeline.models.common.base import Model
from pipeline.models.common.fits import Epoch, Fit, Trial
from pipeline.settings import Range, Space
from pipeline.store.cache import Cache, Entry
from pipeline.store.files import digest
from pipeline.training.loop import DivergedError, Watcher
from pipeline.training.memory import TooLargeError
from pipeline.training.options import TuningOptions

# Optuna's number of trials where neither trials nor seconds are given.
DEFAULT_TRIALS = 20
_OUT_OF_MEMORY = "out of memory"

# Shown each validation's epoch and score; true abandons the trial.
Pruner = Callable[[int, float], bool]


class Tunable(Protocol):
    """What a search needs of a job."""

    @property
    def kind(self) -> type[Model]: ...

    def fit(self, settings: dict[str, Any], seed: int, watch: Watcher) -> Fit: ...


class Search:
    """Trials are journalled under `identity`, so an interrupted study replays them and goes on."""

    def __init__(
        self,
        jobs: Pool[Tunable],
        fixed: dict[str, Any],
        options: TuningOptions,
        seed: int,
        identity: str | None,
        announce: Callable[[Trial], None] = lambda trial: None,
    ) -> None:
        self._jobs = jobs
        self._fixed = fixed
        self._options = options
        self._seed = seed
        self._identity = identity
        self._announce = announce
        self._best_fit: Fit | None = None
        self._numbers = count()
        self.trials: list[Trial] = []

    def run(self, space: Space) -> Fit:
        """The best trial's fit; the first, on ties."""
        return replace(self._winner(space), trials=self.trials)

    def _winner(self, space: Space) -> Fit:
        if self._options.method == "grid":
            has_budget = self._options.trials or self._options.seconds
            points = spread_points(space) if has_budget else grid_points(space)
            points = islice(points, self._options.trials)
            self._try_all((point, None) for point in points)
        else:
            self._search(space)
        scored = [trial for trial in self.trials if trial.validation is not None]
        if not scored and any(trial.state == _OUT_OF_MEMORY for trial in self.trials):
            raise TooLargeError(
                f"{self._jobs.state.kind.__name__} ran out of memory, and no trial finished. Give "
                "it smaller values in tuning.spaces, or take it out of models."
            )
        if not scored:
            raise UserError(
                f"{self._jobs.state.kind.__name__} diverged in every trial. Give its "
                "learning_rate lower values in tuning.spaces."
            )
        best = max(scored, key=lambda trial: trial.validation or 0)
        if self._best_fit is not None and self._best_fit.validation == best.validation:
            return self._best_fit
        last = best.curve[-1][0] if best.curve else 0
        settings = self._fixed | best.settings
        seed = self._seed
        return self._jobs.submit(lambda job: job.fit(settings, seed, lambda e: e.number >= last))()

    @property
    def _seconds_left(self) -> float:
        return (self._options.seconds or math.inf) - sum(trial.seconds for trial in self.trials)

    def _search(self, space: Space) -> None:
        import optuna  # Slow to import, and most runs tune nothing.

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=self._seed, n_startup_trials=6),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=10),
        )
        most = self._options.trials or (math.inf if self._options.seconds else DEFAULT_TRIALS)
        if not any(isinstance(values, Range) for values in space.values()):
            most = min(most, 3 * sum(1 for _ in grid_points(space)))
        while (done := len(self.trials)) < most and self._seconds_left > 0:
            batch = [study.ask() for _ in range(int(min(self._options.batch, most - done)))]
            points = [{k: _suggest(asked, k, x) for k, x in space.items()} for asked in batch]
            # Each prunes by a copy of the study, so that a batch's trials can run anywhere.
            pruners = (partial(_should_prune, deepcopy(asked)) for asked in batch)
            self._try_all(zip(points, pruners, strict=True))
            for asked, trial in zip(batch, self.trials[done:], strict=False):
                for epoch, score in trial.curve:
                    asked.report(score, epoch)
                if trial.state == "pruned":
                    study.tell(asked, state=optuna.trial.TrialState.PRUNED)
                else:
                    study.tell(asked, trial.validation or 0)

    def _try_all(self, proposals: Iterable[tuple[dict[str, Any], Pruner | None]]) -> None:
        """They count in their order until the time is spent, wherever and whenever they ran."""
        for key, pending in self._jobs.ahead(self._start(*proposal) for proposal in proposals):
            trial, fitted = pending()
            if fitted and fitted.validation > self._best_score:
                self._best_fit = fitted
            if key and trial.state != _OUT_OF_MEMORY:  # Another time, there may be enough.
                with Cache("trials") as journal:
                    journal.put({key: Entry(json.dumps(asdict(trial)).encode())})
            self.trials.append(trial)
            self._announce(trial)
            if self._seconds_left <= 0:
                break

    @property
    def _best_score(self) -> float:
        return max((trial.validation or 0 for trial in self.trials), default=-1)

    def _start(
        self, point: dict[str, Any], prune: Pruner | None
    ) -> tuple[str | None, Pending[tuple[Trial, Fit | None]]]:
        """With the key under which it is still to be journalled."""
        key = None
        if self._identity:
            key = digest([self._identity, self._seed, next(self._numbers), self._fixed, point])
            with Cache("trials") as journal:
                if entry := journal.get([key]).get(key):
                    return None, lambda: (Trial(**json.loads(entry.value)), None)
        trial = partial(
            _train,
            fixed=self._fixed,
            point=point,
            seed=self._seed,
            prune=prune,
            seconds=self._seconds_left,
            score_to_beat=self._best_score,
        )
        return key, self._jobs.submit(trial)


def _train(
    job: Tunable,
    fixed: dict[str, Any],
    point: dict[str, Any],
    seed: int,
    prune: Pruner | None,
    seconds: float,
    score_to_beat: float,
) -> tuple[Trial, Fit | None]:
    start = time.perf_counter()
    state = "complete"
    curve: list[tuple[int, float]] = []

    def should_stop(epoch: Epoch) -> bool:
        nonlocal state
        if epoch.validation is not None:
            curve.append((epoch.number, epoch.validation))
            if prune and prune(*curve[-1]):
                state = "pruned"
            elif time.perf_counter() - start >= seconds:
                state = "out of time"
        return state != "complete"

    try:
        fitted = job.fit(fixed | point, seed, should_stop)
    except (DivergedError, TooLargeError) as error:
        state = _OUT_OF_MEMORY if isinstance(error, TooLargeError) else "diverged"
        return Trial(point, state, None, time.perf_counter() - start, curve), None
    trial = Trial(point, state, fitted.validation, time.perf_counter() - start, curve)
    return trial, fitted if fitted.validation > score_to_beat else None


def _should_prune(asked: Any, epoch: int, score: float) -> bool:
    asked.report(score, epoch)
    return asked.should_prune()


def grid_points(space: Space) -> Iterator[dict[str, Any]]:
    return (dict(zip(space, point, strict=True)) for point in product(*_axes(space)))


def spread_points(space: Space) -> Iterator[dict[str, Any]]:
    """For a budget: first the middle, and then always the point farthest from those before."""
    # Backwards, because of two points that are as far, the larger rate learns sooner.
    points = list(grid_points(space))[::-1]
    # In steps of the grid, so that a long axis is explored more than a short one.
    places = np.array([*product(*(range(len(x)) for x in _axes(space)))], float)[::-1]
    distances = np.full(len(points), np.inf)
    chosen = np.linalg.norm(places - places.mean(0), axis=1).argmin()
    for _ in points:
        yield points[chosen]
        distances = np.minimum(distances, np.linalg.norm(places - places[chosen], axis=1))
        chosen = distances.argmax()


def _axes(space: Space) -> list[list[Any]]:
    return [values.grid() if isinstance(values, Range) else values for values in space.values()]


def _suggest(trial: Any, key: str, values: Range | list[Any]) -> Any:
    if not isinstance(values, Range):
        return trial.suggest_categorical(key, values)
    suggest = trial.suggest_int if values.is_whole else trial.suggest_float
    return suggest(key, values.low, values.high, log=values.log)
