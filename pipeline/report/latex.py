"""Tables that go into a paper as they are. They need booktabs, and graphicx to shrink wide ones."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import LATEX_ESCAPE_RULES

from pipeline.evaluation.choice import Option
from pipeline.evaluation.significance import Scores, difference
from pipeline.report.methods import departures_of, method_of, seeds_of, size_of
from pipeline.report.names import features, listed, proper
from pipeline.report.study import Study
from pipeline.report.tables import Rows, as_cell

_ESCAPES = str.maketrans(LATEX_ESCAPE_RULES | {"[": "{[}", "|": r"\textbar{}", "*": "{*}"})
_FITTING_CHARACTERS = 70
_NAMED = ("model", "features", "extractor", "control")
_MARKS = (
    r"The best score of a column is bold and the second is underlined. $\dagger$ marks a score "
    r"that is significantly below the best, by a paired 95\% interval over users, items and seeds."
)
_LEADERBOARD = (
    "Test and Validation are {metric}, Low and High are the ends of Test's 95% interval, and "
    "further metrics are on test. Seconds on a CPU are processor time."
)
_SUBJECTS = {
    "race": "The race's gains over noise on training and validation rows, with 95% intervals,",
    "probe": "The probe's gains over noise, in points of nDCG with 95% intervals,",
    "gains": "Points of test {metric} over a control or no encoder, with 95% intervals,",
    "slices": "Test {metric} in percent, by groups of items and users,",
    "columns": "The columns that were read",
    "decisions": "The settings that were decided from the data",
    "filters": "What was read, what each filter removed and what was left",
    "catalogue": "The steps from the items table to the catalogue",
    "split": "The sizes of the parts",
    "extractors": "The encoders' checkpoints",
    "versions": "The software that ran",
}


class Markup(str):
    """It is LaTeX already."""


def escaped(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    text = as_cell(value).translate(_ESCAPES)
    return text.replace("-", "$-$") if isinstance(value, float) else text


def as_latex(rows: Rows, caption: str, label: str) -> str:
    if not rows:
        return ""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[escaped(key) for key in keys], *([escaped(x.get(key)) for key in keys] for x in rows)]
    is_number = [any(isinstance(x.get(key), int | float | Markup) for x in rows) for key in keys]
    header, *body = (" & ".join(line) + r" \\" for line in cells)
    shown = [[re.sub(r"\\[a-z]+|[{}$^]", "", cell) for cell in line] for line in cells]
    width = sum(2 + max(map(len, x)) for x in zip(*shown, strict=True))
    sides = "".join("lr"[x] for x in is_number)
    return float_table([header, r"\midrule", *body], sides, width, caption, label)


def float_table(body: list[str], sides: str, width: int, caption: str, label: str) -> str:
    """`width` is in characters."""
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", *body, r"\bottomrule", r"\end{tabular}"]
    if width > _FITTING_CHARACTERS:
        lines = [r"\providecommand{\resizebox}[3]{#3}\resizebox{\linewidth}{!}{%", *lines, "}"]
    head = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{escaped(caption)}}}"]
    head.append(r"\label{tab:" + re.sub(r"[^a-z0-9]+", "-", label.lower()) + r"}\smallskip")
    return "\n".join([*head, *lines, r"\end{table}", ""])


def study_table(study: Study, name: str, rows: Rows, label: str) -> str:
    summary = study.summary
    able = [option for option in study.options if not option.is_blind]
    if name == "leaderboard":
        metrics = {"test": summary.metric} | {key: key for key in summary.further_metrics}
        columns = {key: _marked(study, able, metric) for key, metric in metrics.items()}
        rows = [
            _named(row | {key: cells[option] for key, cells in columns.items() if option in cells})
            for option, row in zip(study.ranked, rows, strict=True)
        ]
        subject = escaped(_LEADERBOARD.format(metric=proper(summary.metric)))
        caption = Markup(f"Scores in percent {_protocol(study)} {subject} {_MARKS}")
    elif name == "extractors_by_model":
        by_features: dict[str, dict[str, Any]] = {}
        for model in dict.fromkeys(option.model for option in able):
            own = [option for option in able if option.model == model]
            for option, cell in _marked(study, own, summary.metric).items():
                by_features.setdefault(features(option), {})[proper(model)] = cell
        rows = [{"Features": proper(key), **row} for key, row in by_features.items()]
        subject = escaped(f"Test {proper(summary.metric)} in percent")
        caption = Markup(f"{subject} {_protocol(study)} {_MARKS}")
    else:
        rows = [_named(row) for row in rows]
        subject = _SUBJECTS[name].format(metric=proper(summary.metric))
        caption = Markup(escaped(f"{subject} on {_data(study)}, {summary.split} split."))
    return as_latex(rows, caption, label)


def _named(row: Mapping[str, Any]) -> dict[str, Any]:
    def heading(key: str) -> str:
        return key.capitalize() if proper(key) == key else proper(key)

    return {heading(key): proper(x) if key in _NAMED else x for key, x in row.items()}


def _marked(study: Study, options: Sequence[Option], metric: str) -> dict[Option, Markup]:
    """Ties in the printed digits share their place. A lower Gini coefficient is the better one."""

    def scores(option: Option) -> Scores | None:
        evidence = study.run_of[option].evidence
        return evidence.scores(option.name, metric) if metric in evidence.metrics else None

    def value(option: Option) -> float | None:
        if own := scores(option):
            return own.value
        return study.run_of[option].summary.options[option.name]["metrics"].get(metric)

    known = {x: found for x in options if (found := value(x)) is not None}
    order = sorted(known, key=lambda option: known[option], reverse=not metric.startswith("gini"))
    places = list(dict.fromkeys(as_cell(known[x]) for x in order))
    looks = {}
    if len(order) > 1:
        looks = dict(zip(places, (r"\textbf{%s}", r"\underline{%s}"), strict=False))
    cells = dict.fromkeys(options, Markup("--"))
    for option in order:
        best = scores(order[0])
        own = scores(option)
        text = as_cell(known[option])
        is_below = best and own and difference(best, own).verdict == "worse"
        mark = r"\rlap{$^\dagger$}" if is_below else ""
        cells[option] = Markup(looks.get(text, "%s") % text + mark)
    return cells


def _data(study: Study) -> str:
    summary = study.summary
    own = summary.source or "local data"
    return study.runs[0].title or (own if summary.dataset == "local" else summary.dataset_label)


def _protocol(study: Study) -> str:
    summary = study.summary
    summaries = [run.summary for run in study.runs]
    said = [f"on {_data(study)} ({size_of(summary)}), with {listed(method_of(summary))}."]
    if departures := [*dict.fromkeys(x for own in summaries for x in departures_of(own))]:
        start = "Departures from the protocol" if summary.follows_a_paper else "Settings"
        said.append(f"{start}: {', '.join(departures)}.")
    return escaped(" ".join([*said, seeds_of(summaries)]))
