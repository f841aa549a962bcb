"""Auto: search models and settings within a time budget, then blend the best on validation."""

import math
import time
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import Field, field_validator

from pipeline.messages.errors import UserError
from pipeline.models import MODELS, model_class
from pipeline.models.common.base import SearchingModel, Trainer
from pipeline.models.common.blending.experts import EASE_ITEMS
from pipeline.models.common.blending.weighing import Evidence, Weighing
from pipeline.models.common.data import TrainingData
from pipeline.models.common.fits import Announcer, Fit, Trial
from pipeline.settings import Settings

# Tried in this order, with these settings held fixed.
TRAINED: dict[str, dict[str, Any]] = {
    "freedom": {"regularization": 0},
    "lightgcn": {},
    "mgcn": {},
    "vbpr": {},
    "lattice": {},
    "bprmf": {},
    "simgcl": {},
    "lightgcn_m": {},
    "bm3": {},
    "smore": {},
    "pgl": {},
}
MOST_MEMBERS = 6
_PATIENCE = 10
# Steps that cannot be interrupted are skipped where these rough costs would break the budget.
_BLEND_COST_IN_VALIDATIONS = 40
_EASE_OPERATIONS_PER_SECOND = 3e10


class Member(Settings):
    settings: dict[str, Any]
    epochs: int


class AutoConfig(Settings):
    seconds: float = Field(120, gt=0)
    """The budget. tuning.seconds sets it too."""
    members: dict[str, Member] | None = Field(None, min_length=1)
    """The chosen models. Searched unless given."""
    weights: dict[str, float] | None = None
    """Of their scores, where there are several. Fitted unless given."""

    @field_validator("members")
    @classmethod
    def _only_named_models(cls, members: dict[str, Member]) -> dict[str, Member]:
        """Settings may come from a saved file, which must not choose what is imported."""
        for name in members:
            if not MODELS.is_named(name):
                valid = ", ".join(MODELS.entries())
                raise ValueError(f"{name!r} is not the name of a model. Valid names: {valid}")
        return members

    def summary(self, keys: set[str] | None = None) -> str:
        return " + ".join(self.members or [])


class Auto(SearchingModel):
    config: AutoConfig
    uses_content = True
    needs_content = False

    def fit(self, trainer: Trainer, seed: int, announce: Announcer) -> Fit:
        config = self.config
        if config.members is None:
            return _Search(trainer, self.data, config, seed, announce).run()
        fits = {
            name: trainer.of(model_class(name)).for_epochs(member.epochs).fit(member.settings, seed)
            for name, member in config.members.items()
        }
        config = config.model_copy(update={"members": _members(fits, config.members)})
        if len(fits) == 1:
            return replace(*fits.values(), config=config, epochs=[], best_epoch=0)
        return _blended(fits, config, self.data, trainer)


class _Search:
    def __init__(
        self, job: Trainer, data: TrainingData, config: AutoConfig, seed: int, announce: Announcer
    ) -> None:
        self._job = job
        self._data = data
        self._config = config
        self._seed = seed
        self._announce = announce
        self._end = time.perf_counter() + config.seconds
        self._best: dict[str, Fit] = {}
        self._trials: list[Trial] = []
        self._reserve = 0.0

    def run(self) -> Fit:
        self._try("pop", {}, share=1)
        start = time.perf_counter()
        self._job.validation(self._best["pop"].scorer)
        self._validation_seconds = time.perf_counter() - start
        self._reserve = 0.02 * self._config.seconds + 20 * self._validation_seconds
        if self._left > 0:
            self._try("itemknn", {}, share=1)
        if self._has_time_for_blend():
            self._try("blend", {}, share=0.7)
            self._reserve += min(self._trials[-1].seconds, 0.15 * self._config.seconds)
        if self._has_time_to_invert(self._data.items):
            self._try("ease", {}, share=1)
            self._tune("ease", share=0.05, most=6)
        self._tune("itemknn", share=0.03, most=10)
        tuning_time = 0.25 * self._left
        for name, fixed in TRAINED.items():
            if self._left > tuning_time:
                self._try(name, fixed, share=0.35)
        leaders = [name for name in self._ranking() if name in TRAINED][:2]
        for place, name in enumerate(leaders):
            self._tune(name, share=1 / (len(leaders) - place))
        return self._blend()

    @property
    def _left(self) -> float:
        return self._end - self._reserve - time.perf_counter()

    def _has_time_for_blend(self) -> bool:
        if self._left <= _BLEND_COST_IN_VALIDATIONS * self._validation_seconds:
            return False
        return self._has_time_to_invert(min(self._data.items, EASE_ITEMS))

    def _has_time_to_invert(self, items: int) -> bool:
        return self._left > 10 * items**3 / _EASE_OPERATIONS_PER_SECOND

    def _ranking(self) -> list[str]:
        return sorted(self._best, key=lambda name: -self._best[name].validation)

    def _try(self, name: str, settings: dict[str, Any], share: float) -> None:
        start = time.perf_counter()
        score = None
        deadline = start + share * self._left
        try:
            job = self._job.of(model_class(name), deadline, patience=_PATIENCE)
            self._best[name] = job.fit(settings, self._seed)
            state = "out of time" if time.perf_counter() > deadline else "complete"
            score = self._best[name].validation
        except UserError as error:  # It needs content or memory that is not there, or diverged.
            state = f"skipped: {error}"
        self._note(name, Trial(settings, state, score, time.perf_counter() - start, []))

    def _tune(self, name: str, share: float, most: int | None = None) -> None:
        first = next((t for t in self._trials if t.settings["model"] == name), None)
        if name not in self._best or first is None or share * self._left < first.seconds / 3:
            return
        seconds = max(share * self._left, 1e-3)
        note = partial(self._note, name)
        job = self._job.of(model_class(name), time.perf_counter() + seconds, patience=_PATIENCE)
        try:
            tuned = job.tune(TRAINED.get(name, {}), self._seed, note, trials=most, seconds=seconds)
        except UserError as error:
            self._note(name, Trial({}, f"skipped: {error}", None, 0, []))
        else:
            self._best[name] = max(self._best[name], tuned, key=lambda fit: fit.validation)

    def _note(self, name: str, trial: Trial) -> None:
        self._trials.append(replace(trial, settings={"model": name, **trial.settings}))
        self._announce(self._trials[-1])

    def _blend(self) -> Fit:
        fits = {name: self._best[name] for name in self._ranking()[:MOST_MEMBERS]}
        winner, leader = next(iter(fits.items()))
        alone = AutoConfig(seconds=self._config.seconds, members=_members({winner: leader}))
        result = replace(leader, config=alone, epochs=[], best_epoch=0)
        start = time.perf_counter()
        closing = 15 * self._validation_seconds
        if len(fits) > 1 and self._end - start > closing:
            config = alone.model_copy(update={"members": _members(fits)})
            blended = _blended(fits, config, self._data, self._job, self._end - closing)
            seconds = time.perf_counter() - start
            self._note(" + ".join(fits), Trial({}, "complete", blended.validation, seconds, []))
            if blended.validation > leader.validation:
                result = blended
        return replace(result, trials=self._trials)


def _members(fits: dict[str, Fit], given: dict[str, Member] | None = None) -> dict[str, Member]:
    return {
        name: Member(
            settings=fit.config.model_dump(mode="json"),
            epochs=given[name].epochs if given else fit.best_epoch,
        )
        for name, fit in fits.items()
    }


def _blended(
    fits: dict[str, Fit],
    config: AutoConfig,
    data: TrainingData,
    trainer: Trainer,
    deadline: float = math.inf,
) -> Fit:
    """As Blend weighs its experts. A member that was fitted on validation is judged by folds."""
    judging = Weighing({name: fit.judged or fit.scorer for name, fit in fits.items()}, data)
    evidence = Evidence(judging, trainer.validation.rows, deadline)
    weights = config.weights or evidence.weights()
    judged = evidence.crossed()
    return Fit(
        config=config.model_copy(update={"weights": weights}),
        scorer=Weighing({name: fit.scorer for name, fit in fits.items()}, data).scorer(weights),
        validation=trainer.validation(judged),
        contributions=evidence.contributions(weights, {}),
        judged=judged,
    )
