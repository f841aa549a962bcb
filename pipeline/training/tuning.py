"""Choose a model's settings on validation, by grid or by Optuna."""

import json
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from itertools import islice, product
from typing import Any

from pipeline.errors import UserError
from pipeline.settings import Range, Space
from pipeline.store.cache import Cache, Entry
from pipeline.store.files import digest
from pipeline.training.loop import DivergedError, Epoch, Fit, Job, Trial
from pipeline.training.options import TuningOptions

# Optuna's number of trials where neither trials nor seconds are given.
DEFAULT_TRIALS = 20

# Shown each validation's epoch and score; true abandons the trial.
Pruner = Callable[[int, float], bool]


class Study:
    """Trials are journalled under `identity`, so an interrupted study replays them and goes on."""

    def __init__(
        self,
        job: Job,
        fixed: dict[str, Any],
        options: TuningOptions,
        seed: int,
        identity: str | None,
        announce: Callable[[Trial], None] = lambda trial: None,
    ) -> None:
        self._job, self._fixed, self._options, self._seed = job, fixed, options, seed
        self._identity, self._announce = identity, announce
        self._best_fit: Fit | None = None
        self.trials: list[Trial] = []

    def run(self, space: Space) -> Fit:
        """The best trial's fit; the first, on ties."""
        return replace(self._winner(space), trials=self.trials)

    def _winner(self, space: Space) -> Fit:
        if self._options.method == "grid":
            for point in islice(grid_points(space), self._options.trials):
                if self._seconds_left <= 0:
                    break
                self._try(point, lambda epoch, score: False)
        else:
            self._search(space)
        scored = [trial for trial in self.trials if trial.validation is not None]
        if not scored:
            raise UserError(
                f"{self._job.kind.__name__} diverged in every trial. Give its learning_rate "
                "lower values in tuning.spaces."
            )
        best = max(scored, key=lambda trial: trial.validation or 0)
        if self._best_fit is not None and self._best_fit.validation == best.validation:
            return self._best_fit
        last = best.curve[-1][0] if best.curve else 0
        return self._job.fit(self._fixed | best.settings, self._seed, lambda e: e.number >= last)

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
        while len(self.trials) < most and self._seconds_left > 0:
            asked = study.ask()
            point = {key: _suggest(asked, key, values) for key, values in space.items()}

            def prune(epoch: int, score: float, asked: Any = asked) -> bool:
                asked.report(score, epoch)
                return asked.should_prune()

            trial = self._try(point, prune)
            if trial.state == "pruned":
                study.tell(asked, state=optuna.trial.TrialState.PRUNED)
            else:
                study.tell(asked, trial.validation or 0)

    def _try(self, point: dict[str, Any], prune: Pruner) -> Trial:
        trial = self._journalled(point, prune) if self._identity else self._train(point, prune)
        self.trials.append(trial)
        self._announce(trial)
        return trial

    def _journalled(self, point: dict[str, Any], prune: Pruner) -> Trial:
        key = digest([self._identity, self._seed, len(self.trials), self._fixed, point])
        with Cache("trials") as journal:
            if (entry := journal.get([key]).get(key)) is None:
                trial = self._train(point, prune)
                journal.put({key: Entry(json.dumps(asdict(trial)).encode())})
                return trial
        trial = Trial(**json.loads(entry.value))
        for epoch, score in trial.curve:
            prune(epoch, score)
        return trial

    def _train(self, point: dict[str, Any], prune: Pruner) -> Trial:
        start, state = time.perf_counter(), "complete"
        curve: list[tuple[int, float]] = []

        def should_stop(epoch: Epoch) -> bool:
            nonlocal state
            if epoch.validation is not None:
                curve.append((epoch.number, epoch.validation))
                if prune(*curve[-1]):
                    state = "pruned"
                elif time.perf_counter() - start >= self._seconds_left:
                    state = "out of time"
            return state != "complete"

        try:
            fitted = self._job.fit(self._fixed | point, self._seed, should_stop)
        except DivergedError:
            return Trial(point, "diverged", None, time.perf_counter() - start, curve)
        if fitted.validation > max((t.validation or 0 for t in self.trials), default=-1):
            self._best_fit = fitted
        return Trial(point, state, fitted.validation, time.perf_counter() - start, curve)


def grid_points(space: Space) -> Iterator[dict[str, Any]]:
    axes = [values.grid() if isinstance(values, Range) else values for values in space.values()]
    return (dict(zip(space, point, strict=True)) for point in product(*axes))


def _suggest(trial: Any, key: str, values: Range | list[Any]) -> Any:
    if not isinstance(values, Range):
        return trial.suggest_categorical(key, values)
    suggest = trial.suggest_int if values.is_whole else trial.suggest_float
    return suggest(key, values.low, values.high, log=values.log)
