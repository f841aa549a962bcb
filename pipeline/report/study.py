"""Runs on one split, seen as entries that can be compared."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from more_itertools import map_reduce, unique_everseen

from pipeline.evaluation import significance
from pipeline.evaluation.choice import Option, choose
from pipeline.evaluation.evidence import Evidence, Ranks
from pipeline.evaluation.significance import Estimate, Scores
from pipeline.modalities import MAIN_COLUMNS
from pipeline.report.summary import Summary

NO_CONTENT = "no content"


class Run(NamedTuple):
    summary: Summary
    evidence: Evidence
    validation: Ranks
    variant: str = ""
    """What tells it from the sweep's other runs, besides its data and extractors."""
    settings: Mapping[str, str] = MappingProxyType({})
    """In a sweep, the keys of params.yaml that it changed."""


@dataclass(frozen=True, eq=False)
class Entry:
    """One model of one run."""

    run: Run
    model: str

    @cached_property
    def scores(self) -> Scores:
        return self.run.evidence.scores(self.model, self.run.summary.metric)

    @cached_property
    def test(self) -> Estimate:
        return significance.mean(self.scores)

    @property
    def validation(self) -> float:
        return self.run.summary.validation(self.model)

    @cached_property
    def extractors(self) -> dict[str, str]:
        """By modality, those that the model read."""
        summary = self.run.summary
        used = summary.extractors if summary.runs[self.model]["uses_content"] else {}
        return {m: summary.extractor(m) for m in used if summary.extractor(m) != "none"}

    @property
    def needs_content(self) -> bool:
        return self.run.summary.runs[self.model]["needs_content"] or (
            self.run.summary.split == "cold_items" and not self.is_blind
        )

    @cached_property
    def kept(self) -> dict[str, str]:
        """Those of its extractors that the probe found to be worth their cost."""
        if not (probe := self.run.summary.probe):
            return self.real
        kept = probe["kept"] or probe["helpful"][: self.needs_content]
        return {m: name for m, name in self.real.items() if m in kept}

    @property
    def option(self) -> Option:
        summary = self.run.summary
        scores = self.run.validation.scores(self.model, summary.metric)
        seconds = sum(summary.extractors[m]["seconds"] for m in self.kept)
        return Option(self, scores, seconds, len(self.kept), summary.runs[self.model]["effort"])

    @property
    def features(self) -> str:
        return self.describe(self.extractors)

    def describe(self, used: dict[str, str]) -> str:
        is_usual = list(used) == list(MAIN_COLUMNS)
        names = used.values() if is_usual else [f"{m} {name}" for m, name in used.items()]
        pair = " + ".join(names) or NO_CONTENT
        return f"{pair}, {self.run.variant}" if self.run.variant else pair

    @property
    def is_blind(self) -> bool:
        return self.model in self.run.evidence.blind

    @property
    def real(self) -> dict[str, str]:
        """Its extractors, without the controls."""
        return {m: name for m, name in self.extractors.items() if not is_control(name)}

    @property
    def extraction_seconds(self) -> float:
        return sum(self.run.summary.extractors[m]["seconds"] for m in self.real)

    @property
    def training_seconds(self) -> float:
        """For one seed."""
        return self.run.summary.runs[self.model]["cost"]["seconds"] / self.scores.seeds


class Gain(NamedTuple):
    modality: str
    extractor: str
    control: str
    model: str
    estimate: Estimate


class Worth(NamedTuple):
    """The probe's findings on one extractor."""

    modality: str
    extractor: str
    seconds: float
    new_items: dict[str, Any]
    known_items: dict[str, Any]


def is_control(extractor: str) -> bool:
    return extractor == "noise" or extractor.startswith("shuffled ")


class Study:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        every = (Entry(run, model) for run in runs for model in run.summary.runs)
        # A model without content gives the same result beside every extractor.
        self.entries = list(
            unique_everseen(
                every,
                lambda e: (e.model, e.features if e.extractors else "", e.scores.parts.tobytes()),
            )
        )
        able = [entry for entry in self.entries if not entry.is_blind] or self.entries
        usable = [entry for entry in able if entry.kept or not entry.needs_content] or able
        self.decision = choose([entry.option for entry in usable])
        self.choice: Entry = self.decision.chosen
        self.summary = self.choice.run.summary

    @property
    def title(self) -> str:
        name = "your data" if self.summary.dataset == "local" else self.summary.dataset_label
        return f"{name}, {self.summary.split} split"

    @cached_property
    def against_choice(self) -> dict[Entry, Estimate]:
        """On test."""
        return {e: significance.difference(self.choice.scores, e.scores) for e in self.entries}

    @cached_property
    def worths(self) -> list[Worth]:
        """Controls are worth nothing by design, and are left out.

        Cells that ran on other numbers of threads may differ by rounding, so the first one counts.
        """
        found: dict[tuple[str, str, str], Worth] = {}
        for run in self.runs:
            for m, findings in (run.summary.probe or {}).get("modalities", {}).items():
                name, seconds = run.summary.extractor(m), run.summary.extractors[m]["seconds"]
                found.setdefault((m, name, run.variant), Worth(m, name, seconds, **findings))
        real = (x for x in found.values() if not is_control(x.extractor))
        return list(unique_everseen(real, lambda x: (*x[:2], x.new_items["difference"])))

    @cached_property
    def gains(self) -> list[Gain]:
        """Each extractor against its control, averaged over the other modalities' extractors."""
        able = [entry for entry in self.entries if entry.extractors and not entry.is_blind]
        matches = map_reduce(
            (
                ((m, real.extractors[m], control.extractors[m], real.model), control, real)
                for m in dict.fromkeys(m for entry in able for m in entry.extractors)
                for real in able
                for control in able
                if _controls(control, real, m)
            ),
            lambda match: match[0],
        )
        gains = []
        for key, found in matches.items():
            _, controls, reals = zip(*found, strict=True)
            estimate = significance.difference(_average(controls), _average(reals))
            gains.append(Gain._make([*key, estimate]))
        return gains


def studies(runs: Iterable[Run]) -> list[Study]:
    def kind(run: Run) -> tuple[str, str, str]:
        return run.evidence.split, run.summary.split, run.summary.metric

    return [Study(group) for group in map_reduce(runs, kind).values()]


def _controls(control: Entry, real: Entry, modality: str) -> bool:
    """Whether the two differ only in that one has a control in this modality."""
    name = real.extractors.get(modality, "none")
    return (
        name != "none"
        and not is_control(name)
        and control.extractors.get(modality) in ("noise", f"shuffled {name}")
        and control.extractors | {modality: name} == real.extractors
        and (control.model, control.run.variant) == (real.model, real.run.variant)
    )


def _average(entries: Iterable[Entry]) -> Scores:
    """Seed by seed, as far as all have seeds."""
    scores = [entry.scores for entry in entries]
    seeds = min(x.seeds for x in scores)
    return scores[0]._replace(parts=np.mean([x.parts[:seeds] for x in scores], 0))
