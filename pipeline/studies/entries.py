"""A study's results, one for each cell and model, and the comparisons between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.evaluation.significance import TESTS, Estimate, Scores, Test, holm
from pipeline.report.study import Run
from pipeline.studies.grid import MODEL, Cell

ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Entry:
    labels: Mapping[str, str]
    """By axis, and under `model`."""
    run: Run

    @property
    def model(self) -> str:
        return self.labels[MODEL]

    @property
    def is_blind(self) -> bool:
        return self.model in self.run.summary.blind

    def at(self, axes: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.labels[axis] for axis in axes)

    def scores(self, metric: str) -> Scores | None:
        """Row by row. A metric of the whole catalogue has none."""
        evidence = self.run.evidence
        return evidence.scores(self.model, metric) if metric in evidence.metrics else None

    def by_seed(self, metric: str) -> np.ndarray:
        """Empty where its run did not measure this metric."""
        return np.array(self.run.summary.by_seed[self.model].get(metric, []))


def entries_of(runs: Sequence[tuple[Cell, Run]]) -> list[Entry]:
    return [
        Entry(cell.labels | {MODEL: model}, run) for cell, run in runs for model in run.summary.runs
    ]


class Comparison(NamedTuple):
    entry: Entry
    baseline: Entry
    metric: str
    estimate: Estimate
    corrected_p: float
    """By Holm's method, over all comparisons of its table."""

    @property
    def is_significant(self) -> bool:
        return self.estimate.covers_seeds and self.corrected_p < ALPHA


def comparisons(
    entries: Sequence[Entry],
    everything: Sequence[Entry],
    baseline: str,
    metrics: Sequence[str],
    test: Test,
) -> list[Comparison]:
    """Each entry against the one that has the baseline in place of its own model or value."""
    axes = [
        axis for axis in entries[0].labels if any(x.labels[axis] == baseline for x in everything)
    ]
    if not axes:
        return []
    by_labels = {tuple(x.labels.values()): x for x in everything}
    found = []
    for entry in entries:
        rival = by_labels.get(tuple({**entry.labels, axes[-1]: baseline}.values()), entry)
        if rival.run.evidence.split != entry.run.evidence.split or rival.is_blind or entry.is_blind:
            continue
        for metric in metrics:
            old = rival.scores(metric)
            new = entry.scores(metric)
            if old and new and not old.equals(new):
                found.append((entry, rival, metric, TESTS[test](old, new)))
    corrected = holm([estimate.p for *_, estimate in found])
    return [Comparison(*x, p) for x, p in zip(found, corrected, strict=True)]
