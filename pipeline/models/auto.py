"""Auto: search models and settings within a time budget, then blend the best on validation."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import Field, field_validator

from pipeline.messages.errors import UserError
from pipeline.models import MODELS, model_class
from pipeline.models.blend import BlendConfig
from pipeline.models.common.base import SearchingModel, Trainer
from pipeline.models.common.blending.experts import EASE_ITEMS
from pipeline.models.common.blending.mixture import Mixer, Term
from pipeline.models.common.data import TrainingData
from pipeline.models.common.fits import Announcer, Fit, Trial
from pipeline.models.common.scorers import Scorer, WeightedSum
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
    terms: dict[str, Term] | None = None
    """Their weights and exponents, where there are several."""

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
        first = next(iter(fits))
        terms = config.terms
        if not terms and not _opens_blend(fits):
            return Fit(config, fits[first].scorer, fits[first].validation)
        terms = {k: x for k, x in (terms or _blend_terms(fits[first])).items() if x.weight}
        experts = _experts(fits)
        mixer = Mixer({name: experts[name] for name in terms}, self.data)
        judged = mixer.crossed(mixer.candidates(trainer.validation.rows, terms), _unfitted(terms))
        return Fit(config, mixer.scorer(terms), trainer.validation(judged), judged=judged)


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
        result = replace(
            leader, config=self._chosen({winner: leader}, None), epochs=[], best_epoch=0
        )
        start = time.perf_counter()
        closing = 15 * self._validation_seconds
        if len(fits) > 1 and self._end - start > closing:
            mixer = Mixer(_experts(fits), self._data, self._end - closing)
            terms, candidates = mixer.fit(self._job.validation.rows, _starting_terms(fits))
            judged = mixer.crossed(candidates, _unfitted(terms))
            score = self._job.validation(judged)
            seconds = time.perf_counter() - start
            self._note(" + ".join(fits), Trial({}, "complete", score, seconds, []))
            if score > leader.validation:
                groups = {"blend": list(_blend_terms(fits["blend"]))} if _opens_blend(fits) else {}
                contributions = candidates.contributions(terms, groups)
                result = Fit(self._chosen(fits, terms), mixer.scorer(terms), score, judged=judged)
                result = replace(result, contributions=contributions)
        return replace(result, trials=self._trials)

    def _chosen(self, fits: dict[str, Fit], terms: dict[str, Term] | None) -> AutoConfig:
        members = {
            name: Member(settings=fit.config.model_dump(mode="json"), epochs=fit.best_epoch)
            for name, fit in fits.items()
        }
        return AutoConfig(seconds=self._config.seconds, members=members, terms=terms)


def _opens_blend(fits: dict[str, Fit]) -> bool:
    """Blend joins as its separate experts, unless it has a second stage above them."""
    return "blend" in fits and isinstance(fits["blend"].scorer, WeightedSum)


def _experts(fits: dict[str, Fit]) -> dict[str, Scorer]:
    experts = {name: fit.scorer for name, fit in fits.items()}
    if _opens_blend(fits):
        blend = experts.pop("blend")
        assert isinstance(blend, WeightedSum)
        experts |= dict(zip(_blend_terms(fits["blend"]), blend.experts, strict=True))
    return experts


def _blend_terms(blend: Fit) -> dict[str, Term]:
    assert isinstance(blend.config, BlendConfig) and blend.config.terms
    return {f"blend: {name}": term for name, term in blend.config.terms.items() if term.weight}


def _unfitted(names: Iterable[str]) -> dict[str, Term]:
    return {name: Term(user_exponent=0 if name in TRAINED else -0.5) for name in names}


def _starting_terms(fits: dict[str, Fit]) -> dict[str, Term]:
    if _opens_blend(fits):
        return _unfitted(fits) | _blend_terms(fits["blend"])
    return _unfitted(fits)
