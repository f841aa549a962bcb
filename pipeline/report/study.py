"""Runs on one split, seen as options that can be compared."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from more_itertools import map_reduce, unique_everseen

from pipeline.evaluation import significance
from pipeline.evaluation.choice import Option, choose
from pipeline.evaluation.evidence import Evidence, Ranks
from pipeline.evaluation.gains import is_control
from pipeline.evaluation.significance import Estimate
from pipeline.extractors.catalogue import size_of
from pipeline.report.names import features
from pipeline.report.summary import Summary


class Run(NamedTuple):
    summary: Summary
    evidence: Evidence
    validation: Ranks
    variant: str = ""
    """What tells it from the sweep's other runs, besides its data and extractors."""
    settings: Mapping[str, str] = MappingProxyType({})
    """In a sweep, the keys of params.yaml that it changed."""
    title: str = ""
    """What a study calls its data."""

    def option(self, name: str) -> Option:
        summary = self.summary
        record = summary.options[name]
        extractors = {m: summary.extractor(m) for m in record["modalities"]}
        test = self.evidence.scores(name, summary.metric)
        return Option(
            name=name,
            model=record["model"],
            extractors=extractors,
            validation=self.validation.scores(name, summary.metric),
            test=test,
            encoding_seconds=sum(summary.extractors[m]["seconds"] for m in extractors),
            training_seconds=record["cost"]["seconds"] / test.seeds,
            effort=record["effort"],
            encoder_size=sum(map(self._size, extractors)),
            is_blind=name in self.evidence.blind,
            variant=self.variant,
        )

    def standing(self) -> list[str]:
        """For each model that gives every kind of list, the one option that it stands with.

        That has the modalities which beat noise, if it was measured, and else is the model's own.
        """
        summary = self.summary
        proven = [m for m in summary.modalities if self._beats_noise(m)]
        found = {}
        for name, record in summary.options.items():
            if name == record["model"] or record["modalities"] == proven:
                found[record["model"]] = name
        return [name for name in found.values() if self._can_serve(name)]

    def _can_serve(self, name: str) -> bool:
        record = self.summary.options[name]
        reads_control = any(is_control(self.summary.extractor(m)) for m in record["modalities"])
        is_able = record.get("relates_items", True) and name not in self.evidence.blind
        return is_able and not reads_control

    def _beats_noise(self, modality: str) -> bool:
        """Where the probe could not run, a real encoder gets the benefit of the doubt."""
        if is_control(self.summary.extractor(modality)):
            return False
        findings = self.summary.findings.get(modality)
        return findings is None or any(x["verdict"] == "better" for x in findings.values())

    def _size(self, modality: str) -> int:
        record = self.summary.extractors[modality]
        return size_of(record["extractor"], record.get("checkpoint", ""))


class Probed(NamedTuple):
    """The probe's findings on one extractor."""

    modality: str
    extractor: str
    seconds: float
    new_items: dict[str, Any]
    known_items: dict[str, Any]
    variant: str = ""

    @property
    def label(self) -> str:
        return f"{self.extractor}, {self.variant}" if self.variant else self.extractor


class Study:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.run_of = {run.option(name): run for run in runs for name in run.summary.options}
        # Cells that differ in one modality share the options that leave it out.
        self.measured = list(unique_everseen(self.run_of, lambda x: (x.model, features(x))))
        self.options = list(unique_everseen(self.measured, _result))
        """Without those that a sweep's other settings leave as they are."""
        self.tolerance = runs[0].summary.tolerance
        standing = {_result(run.option(name)) for run in runs for name in run.standing()}
        self.standing = [x for x in self.options if _result(x) in standing]
        # If none stands, the answer still has to name something.
        last_resort = sorted(self.options, key=_unfitness)
        last_resort = [x for x in last_resort if _unfitness(x) == _unfitness(last_resort[0])]
        self.decision = choose(self.standing or last_resort, self.tolerance)
        self.choice = self.decision.chosen
        self.summary = self.run_of[self.choice].summary

    @property
    def title(self) -> str:
        name = "your data" if self.summary.dataset == "local" else self.summary.dataset_label
        name = self.runs[0].title or name
        return f"{name}, {self.summary.split} split"

    def stopped_early(self, option: Option) -> bool:
        return bool(self.run_of[option].summary.options[option.name].get("stopped_early"))

    @cached_property
    def ranked(self) -> list[Option]:
        """The best on test comes first."""
        return sorted(self.options, key=lambda x: (x.is_blind, -x.test.value))

    @cached_property
    def against_choice(self) -> dict[Option, Estimate]:
        """On test."""
        return {x: significance.difference(self.choice.test, x.test) for x in self.options}

    @cached_property
    def probed(self) -> list[Probed]:
        """Controls are worth nothing by design, and are left out.

        Cells that ran on other numbers of threads may differ by rounding, so the first one counts.
        """
        found: dict[tuple[str, str, str], Probed] = {}
        for run in self.runs:
            for m, findings in run.summary.findings.items():
                name = run.summary.extractor(m)
                seconds = run.summary.extractors[m]["seconds"]
                probed = Probed(m, name, seconds, **findings, variant=run.variant)
                found.setdefault((m, name, run.variant), probed)
        real = (x for x in found.values() if not is_control(x.extractor))
        distinct = list(unique_everseen(real, lambda x: (*x[:2], x.new_items["difference"])))
        counts = Counter(x[:2] for x in distinct)
        return [x if counts[x[:2]] > 1 else x._replace(variant="") for x in distinct]


def studies(runs: Iterable[Run]) -> list[Study]:
    def kind(run: Run) -> tuple[str, str, str]:
        return run.evidence.split, run.summary.split, run.summary.metric

    return [Study(group) for group in map_reduce(runs, kind).values()]


def _unfitness(option: Option) -> tuple[bool, bool]:
    return option.is_blind, any(map(is_control, option.extractors.values()))


def _result(option: Option) -> tuple[str, str, bytes]:
    return option.model, features(option) if option.extractors else "", option.test.parts.tobytes()
