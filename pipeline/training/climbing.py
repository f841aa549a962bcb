"""Choose a model's few settings on validation, by stepping from its defaults while that gains."""

import time
from dataclasses import replace
from typing import Any

from pipeline.messages.errors import UserError
from pipeline.models.common.fits import Fit, Trial
from pipeline.training.job import Job


def climb(job: Job, fixed: dict[str, Any], seed: int, first: Fit | None = None) -> Fit:
    """One setting after another, and then the first again, because the others may have moved.

    `first` is the fit with the defaults, if that has been made.
    """
    axes = {
        key: x for key, x in job.kind.choices(job.data).items() if key.split(".")[0] not in fixed
    }
    defaults = job.kind.config_class().model_fields
    trials = list[Trial]()
    point = {key: defaults[key].default if key in defaults else 1 for key in axes}

    def attempt(values: dict[str, Any], made: Fit | None = None) -> Fit:
        start = time.perf_counter()
        fit = made or job.fit(fixed | _nested(values), seed)
        seconds = sum(x.seconds for x in made.epochs) if made else time.perf_counter() - start
        trials.append(Trial(values, "complete", fit.validation, seconds, []))
        return fit

    best = attempt(point, made=first)
    for key in [*axes, *list(axes)[:1]]:
        for step in (-1, 1):
            while 0 <= (place := _place(axes[key], point[key]) + step) < len(axes[key]):
                moved = point | {key: axes[key][place]}
                if any(trial.settings == moved for trial in trials):
                    break
                try:
                    fit = attempt(moved)
                except UserError:  # No modality has weight there, or it diverged.
                    break
                if fit.validation <= best.validation:
                    break
                best = fit
                point = moved
    return replace(best, trials=trials) if axes else best


def _place(values: Any, value: float) -> int:
    """A subclass may have a default that lies between the values."""
    return min(range(len(values)), key=lambda place: abs(values[place] - value))


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in values.items():
        name, _, part = key.partition(".")
        settings[name] = settings.get(name, {}) | {part: value} if part else value
    return settings
