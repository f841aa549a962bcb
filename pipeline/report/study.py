"""Runs on one split, seen as options that can be compared."""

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
from pipeline.report.names import features
from pipeline.report.summary import Summary

# From this share of the validation rows on, new items are a large part of what a shop sells.
MANY_NEW_ROWS = 0.25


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
            unproven=[m for m in extractors if self._is_unproven(m)],
            is_blind=name in self.evidence.blind,
            lacks_lists=summary.has_repeats and not record.get("relates_items", True),
            meets_turnover=self._meets_turnover(record),
            variant=self.variant,
        )

    def _meets_turnover(self, record: Mapping[str, Any]) -> bool:
        summary = self.summary
        if (summary.new_item_share or 0) < MANY_NEW_ROWS or not record["scores_unseen_items"]:
            return False
        findings = [summary.findings[m] for m in record["modalities"] if m in summary.findings]
        return any(x["new_items"]["verdict"] == "better" for x in findings)

    def _is_unproven(self, modality: str) -> bool:
        if is_control(self.summary.extractor(modality)):
            return True
        findings = self.summary.findings.get(modality)
        if findings is None:  # No probe ran, so validation alone decides.
            return False
        return all(x["verdict"] != "better" for x in findings.values())


class Probed(NamedTuple):
    """The probe's findings on one extractor."""

    modality: str
    extractor: str
    seconds: float
    new_items: dict[str, Any]
    known_items: dict[str, Any]


class Study:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.run_of = {run.option(name): run for run in runs for name in run.summary.options}
        # Cells that differ in one modality share the options that leave it out.
        self.measured = list(unique_everseen(self.run_of, lambda x: (x.model, features(x))))
        self.options = list(unique_everseen(self.measured, _result))
        """Without those that a sweep's other settings leave as they are."""
        self.tolerance = runs[0].summary.tolerance
        self.decision = choose(self.options, self.tolerance)
        self.choice = self.decision.chosen
        self.summary = self.run_of[self.choice].summary

    @property
    def title(self) -> str:
        name = "your data" if self.summary.dataset == "local" else self.summary.dataset_label
        name = self.runs[0].title or name
        return f"{name}, {self.summary.split} split"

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
                found.setdefault((m, name, run.variant), Probed(m, name, seconds, **findings))
        real = (x for x in found.values() if not is_control(x.extractor))
        return list(unique_everseen(real, lambda x: (*x[:2], x.new_items["difference"])))


def studies(runs: Iterable[Run]) -> list[Study]:
    def kind(run: Run) -> tuple[str, str, str]:
        return run.evidence.split, run.summary.split, run.summary.metric

    return [Study(group) for group in map_reduce(runs, kind).values()]


def _result(option: Option) -> tuple[str, str, bytes]:
    return option.model, features(option) if option.extractors else "", option.test.parts.tobytes()
