"""One table of a study, laid out as its file says, for LaTeX, Markdown and the page."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
from more_itertools import map_reduce, unique_everseen

from pipeline.report.latex import Markup, escaped, float_table
from pipeline.report.names import proper
from pipeline.report.tables import Rows
from pipeline.studies import captions
from pipeline.studies.entries import Comparison, Entry, comparisons
from pipeline.studies.grid import MODEL, Grid, Table

EMPTY = "–"


class Mark(NamedTuple):
    text: str
    latex: str
    meaning: str = ""


ABOVE = Mark("↑", r"\uparrow")
BELOW = Mark("↓", r"\downarrow")
WEAK = Mark("°", r"\circ", "a score that is not shown to be above that of popularity or chance")
UNFINISHED = Mark("‡", r"\ddagger", "a fit whose best epoch was its last, so it may lack training")


class Figure(NamedTuple):
    mean: str
    deviation: str = ""
    marks: Sequence[Mark] = ()
    is_best: bool = False

    @property
    def text(self) -> str:
        deviation = f" ± {self.deviation}" if self.deviation else ""
        return f"{self.mean}{deviation}{''.join(x.text for x in self.marks)}"

    @property
    def latex(self) -> str:
        mean = rf"\textbf{{{self.mean}}}" if self.is_best else self.mean.replace(EMPTY, "--")
        deviation = rf"{{\scriptsize$\pm${self.deviation}}}" if self.deviation else ""
        marks = "".join(x.latex for x in self.marks)
        return mean + deviation + (f"$^{{{marks}}}$" if marks else "")


class PaperTable:
    def __init__(self, table: Table, grid: Grid, entries: Sequence[Entry]) -> None:
        self._table = table
        self._entries = entries
        self.metrics = table.metrics or [entries[0].run.summary.metric]
        values = {axis: list(own) for axis, own in grid.axes.items()}
        values[MODEL] = list(dict.fromkeys(x.model for x in entries))
        self._groups = list(product(*(values[axis] for axis in table.columns)))
        places = {(x.at(table.rows), x.at(table.columns)): x for x in entries}
        rows = {
            row: [places.get((row, group)) for group in self._groups]
            for row in product(*(values[axis] for axis in table.rows))
        }
        for place, axis in enumerate(table.rows):
            if axis != MODEL:
                rows = _merged_along(rows, place)
        self._rows = rows

    def called(self, name: str) -> str:
        return self._table.labels.get(name, name if name in self._values else proper(name))

    @cached_property
    def _values(self) -> set[str]:
        """The user's own words, which are printed as they were written."""
        return {x for entry in self._entries for axis, x in entry.labels.items() if axis != MODEL}

    @cached_property
    def comparisons(self) -> list[Comparison]:
        table = self._table
        shown = [entry for own in self._rows.values() for entry in own if entry]
        if not table.baseline:
            return []
        return comparisons(shown, self._entries, table.baseline, self.metrics, table.test)

    @property
    def corner(self) -> list[str]:
        names = ["Model" if axis == MODEL else axis for axis in self._table.rows]
        return [self._table.labels.get(x, y) for x, y in zip(self._table.rows, names, strict=True)]

    @property
    def headings(self) -> list[list[tuple[str, int]]]:
        """From the top, each line's labels with the number of columns that they span."""
        columns = [(*group, metric) for group in self._groups for metric in self.metrics]
        return [
            [
                (self.called(key[-1]), len([*own]))
                for key, own in groupby(x[:depth] for x in columns)
            ]
            for depth in range(1, len(columns[0]) + 1)
        ]

    @cached_property
    def body(self) -> list[tuple[list[str], list[Figure]]]:
        columns = [
            self._column([own[place] for own in self._rows.values()], metric)
            for place in range(len(self._groups))
            for metric in self.metrics
        ]
        labels = [[*map(self.called, row)] for row in self._rows]
        return list(zip(labels, map(list, zip(*columns, strict=True)), strict=True))

    def _column(self, entries: list[Entry | None], metric: str) -> list[Figure]:
        digits = self._table.decimals
        verdicts = {x.entry: x for x in self.comparisons if x.metric == metric and x.is_significant}
        means = {x: x.by_seed(metric).mean() for x in entries if x and len(x.by_seed(metric))}
        able = {x: round(mean, digits) for x, mean in means.items() if not x.is_blind}
        # Scores on different rows do not compete.
        rivals = map_reduce(able, lambda x: x.run.evidence.split, able.get)
        best = min if metric.startswith("gini") else max

        def figure(entry: Entry | None) -> Figure:
            if entry is None or entry not in able:
                return Figure(EMPTY)
            seeds = entry.by_seed(metric)
            own = rivals[entry.run.evidence.split]
            marks = []
            if found := verdicts.get(entry):
                marks.append(ABOVE if found.estimate.value > 0 else BELOW)
            return Figure(
                mean=f"{means[entry]:.{digits}f}",
                deviation=f"{seeds.std(ddof=1):.{digits}f}" if len(seeds) > 1 else "",
                marks=[*marks, *_doubts(entry)],
                is_best=len(own) > 1 and able[entry] == best(own),  # type: ignore[type-var]
            )

        return [*map(figure, entries)]

    def caption(self, is_latex: bool = False) -> str:
        plain = escaped if is_latex else str

        def shown(mark: Mark) -> str:
            return f"${mark.latex}$" if is_latex else mark.text

        table = self._table
        figures = [figure for _, own in self.body for figure in own]
        said = [table.caption, "Test scores in percent.", captions.method(self._entries, table)]
        if any(x.is_best for x in figures):
            said.append("The best of a column is bold.")
        if any(x.mean == EMPTY for x in figures):
            said.append("A dash in place of a score means that the model has no result there.")
        said = [plain(x) for x in said if x]
        if table.baseline and any(x.estimate.covers_seeds for x in self.comparisons):
            test = captions.significance(table, self.called(table.baseline), len(self.comparisons))
            said.append(f"{shown(ABOVE)} and {shown(BELOW)} mark scores that are {plain(test)}.")
        used = [x for x in (WEAK, UNFINISHED) if any(x in figure.marks for figure in figures)]
        return " ".join([*said, *(f"{shown(x)} marks {x.meaning}." for x in used)])

    def as_latex(self, label: str) -> str:
        blank = len(self.corner)
        *upper, metrics = self.headings
        lines = []
        for line in upper:
            cells = [rf"\multicolumn{{{span}}}{{c}}{{{escaped(x)}}}" for x, span in line]
            lines += [" & ".join([""] * blank + cells) + r" \\", "".join(_rules(line, blank))]
        lines += [" & ".join(map(escaped, [*self.corner, *(x for x, _ in metrics)])) + r" \\"]
        lines.append(r"\midrule")
        for labels, figures in self.body:
            names = ["--" if x == EMPTY else escaped(x) for x in labels]
            lines.append(" & ".join([*names, *(x.latex for x in figures)]) + r" \\")
        sides = "l" * blank + "l" * len(metrics)
        widths = zip(*([*x, *(y.text for y in own)] for x, own in self.body), strict=True)
        heads = [*self.corner, *(x for x, _ in metrics)]
        width = sum(2 + max(map(len, [x, *own])) for x, own in zip(heads, widths, strict=True))
        return float_table(lines, sides, width, Markup(self.caption(is_latex=True)), label)

    def as_text(self) -> Rows:
        """With one heading for each column."""
        heads = [
            " ".join(map(self.called, (*group, metric)))
            for group in self._groups
            for metric in self.metrics
        ]
        return [
            dict(zip([*self.corner, *heads], [*labels, *(x.text for x in figures)], strict=True))
            for labels, figures in self.body
        ]

    def as_numbers(self) -> Rows:
        """For a spreadsheet: the same rows, with each mean and its deviation apart."""
        rows = []
        for (labels, _), entries in zip(self.body, self._rows.values(), strict=True):
            row: dict[str, Any] = dict(zip(self.corner, labels, strict=True))
            for group, entry in zip(self._groups, entries, strict=True):
                for metric in self.metrics:
                    head = " ".join(map(self.called, (*group, metric)))
                    seeds = entry.by_seed(metric) if entry and not entry.is_blind else np.zeros(0)
                    row[head] = float(seeds.mean()) if len(seeds) else None
                    row[f"{head} deviation"] = float(seeds.std(ddof=1)) if len(seeds) > 1 else None
            rows.append(row)
        return rows

    def tests(self) -> Rows:
        varied = [*self._table.columns, *self._table.rows]
        return [
            {
                **{axis: self.called(x.entry.labels[axis]) for axis in varied},
                "metric": self.called(x.metric),
                "difference": x.estimate.value,
                "low": x.estimate.low,
                "high": x.estimate.high,
                "p": f"{x.estimate.p:.2g}",
                "p after Holm": f"{x.corrected_p:.2g}",
                **{f"% of variance from {k}": round(100 * v) for k, v in x.estimate.shares.items()},
            }
            for x in self.comparisons
        ]


def _doubts(entry: Entry) -> Iterator[Mark]:
    record = entry.run.summary.runs[entry.model]
    if record.get("no_better_than"):
        yield WEAK
    if record.get("best_epoch_was_last"):
        yield UNFINISHED


def _rules(line: list[tuple[str, int]], start: int) -> Iterator[str]:
    for _, span in line:
        yield rf"\cmidrule(lr){{{start + 1}-{start + span}}}"
        start += span


_Layout = dict[tuple[str, ...], list[Entry | None]]


def _merged_along(rows: _Layout, place: int) -> _Layout:
    """A model that an axis of encoders does not touch has one row, and not one for each value."""

    def results(row: tuple[str, ...]) -> list[Any]:
        own = rows[row]
        return [x and (x.run.evidence.split, x.run.summary.by_seed[x.model]) for x in own]

    def is_untouched(group: list[tuple[str, ...]]) -> bool:
        entries = [x for row in group for x in rows[row] if x]
        has_content = any(x.run.summary.runs[x.model]["uses_content"] for x in entries)
        is_same = len([*unique_everseen(group, lambda row: repr(results(row)))]) == 1
        return len(group) > 1 and bool(entries) and is_same and not has_content

    def blanked(row: tuple[str, ...]) -> tuple[str, ...]:
        return (*row[:place], EMPTY, *row[place + 1 :])

    merged = {key for key, group in map_reduce(rows, blanked).items() if is_untouched(group)}
    return {blanked(row) if blanked(row) in merged else row: own for row, own in rows.items()}
