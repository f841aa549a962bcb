"""Runs on one split, seen as entries that can be compared."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from more_itertools import map_reduce, unique_everseen

from pipeline.evaluation import significance
from pipeline.evaluation.evidence import Evidence
from pipeline.evaluation.significance import Estimate, Scores
from pipeline.modalities import MAIN_COLUMNS
from pipeline.report.summary import Summary

NO_CONTENT = "no content"


class Run(NamedTuple):
    summary: Summary
    evidence: Evidence
    variant: str = ""
    """What tells it from the sweep's other runs, besides its data and extractors."""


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
    def features(self) -> str:
        used = self.extractors
        is_usual = list(used) == list(MAIN_COLUMNS)
        names = used.values() if is_usual else [f"{m} {name}" for m, name in used.items()]
        pair = " + ".join(names) or NO_CONTENT
        return f"{pair}, {self.run.variant}" if self.run.variant else pair

    @property
    def is_blind(self) -> bool:
        return self.model in self.run.evidence.blind

    @property
    def is_control(self) -> bool:
        return any(map(is_control, self.extractors.values()))

    @property
    def extraction_seconds(self) -> float:
        return sum(self.run.summary.extractors[m]["seconds"] for m in self.extractors)

    @property
    def training_seconds(self) -> float:
        """For one seed."""
        return self.run.summary.runs[self.model]["cost"]["seconds"] / len(self.scores.values)


class Gain(NamedTuple):
    modality: str
    extractor: str
    control: str
    model: str
    estimate: Estimate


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
                lambda e: (e.model, e.features if e.extractors else "", e.scores.values.tobytes()),
            )
        )
        self.choice = max(
            self.entries, key=lambda e: (not e.is_blind, not e.is_control, e.validation)
        )
        """The best on validation, so that test stays a fair estimate of it."""
        self.summary = self.choice.run.summary

    @property
    def title(self) -> str:
        return f"{self.summary.dataset_label}, {self.summary.split} split"

    @cached_property
    def against_choice(self) -> dict[Entry, Estimate]:
        others = [e for e in self.entries if e is not self.choice and not e.is_blind]
        pairs = [(self.choice.scores, entry.scores) for entry in others]
        return dict(zip(others, significance.differences(pairs), strict=True))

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
        pairs = [
            (_average(match[1] for match in found), _average(match[2] for match in found))
            for found in matches.values()
        ]
        estimates = significance.differences(pairs)
        return [Gain._make([*key, found]) for key, found in zip(matches, estimates, strict=True)]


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
    seeds = min(len(x.values) for x in scores)
    return Scores(np.mean([x.values[:seeds] for x in scores], 0), scores[0].uses_seed)
