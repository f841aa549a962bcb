"""A study's report, its tables, and the file of its results for git."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from more_itertools import map_reduce

from pipeline.messages.errors import UserError
from pipeline.report.formats import as_markdown, write_formats
from pipeline.report.latex import as_latex
from pipeline.report.page import write_report
from pipeline.report.study import Run
from pipeline.store.files import digest, write_text
from pipeline.store.tables import write_csv
from pipeline.studies.cells import Setup, describe, public
from pipeline.studies.effects import encoder_effects
from pipeline.studies.entries import Entry, entries_of
from pipeline.studies.grid import MODEL, Cell, Grid
from pipeline.studies.paper_table import PaperTable

_EFFECTS = (
    "Each encoder's mean test score over the models that read content, and its effect: that mean "
    "less the mean of all encoders, with a 95% interval over users, items and seeds."
)
_TESTS = "Differences from the baseline in points, with 95% intervals that are not corrected."
# The report tells runs apart by these without further words.
_SHOWN = ("extractor.shuffle",)


def require_known_names(grid: Grid) -> None:
    """Before anything runs. A cell whose settings are faulty fails later, by itself."""
    if not grid.tables:
        return
    models = {label for values in grid.axes.values() for label in values}
    metrics = set[str]()
    for cell in grid.cells():
        try:
            params = Setup(grid.fixed | cell.settings).written
        except UserError:
            return
        models.update(params.models)
        metrics.update([*params.evaluation.keys, params.training.metric])
    for name, table in grid.tables.items():
        if table.baseline and table.baseline not in models:
            raise UserError(
                f"tables.{name}: the baseline {table.baseline} is neither a listed model nor a "
                f"value of an axis. Valid: {', '.join(sorted(models))}"
            )
        if unknown := [x for x in table.metrics if x.removeprefix("new_") not in metrics]:
            raise UserError(
                f"tables.{name}: no cell measures {unknown[0]}. Add it under fixed, with "
                f"evaluation.metrics and evaluation.cutoffs. Valid: {', '.join(sorted(metrics))}"
            )


def write_study(
    grid: Grid,
    runs: Sequence[tuple[Cell, Run]],
    failures: Mapping[str, str],
    folder: Path,
    results: Path,
) -> str:
    """Gives what to print, which ends with the tables."""
    axes = {
        name: {public({name: x})[name]: keys for x, keys in own.items()}
        for name, own in grid.axes.items()
    }
    grid = grid.with_axes(axes)
    runs = [(cell._replace(labels=public(cell.labels)), run) for cell, run in runs]
    entries = entries_of(runs)
    write_csv(results, _by_seed(entries))
    # Two studies' tables can then stand in one paper.
    study = (
        folder.name if grid.tables else f"{folder.name} {digest([*map(repr, axes.items())])[:4]}"
    )
    tables = {name: PaperTable(x, grid, entries) for name, x in grid.tables_to_write().items()}
    effects = encoder_effects(grid, entries)
    extras = {"tables": tables, "effects": effects}
    answers = write_report(folder, _told_apart(runs), failures, label=study, paper=extras)

    for name, table in tables.items():
        stem = folder / "tables" / name
        write_formats(stem, table.as_numbers(), table.as_latex(f"{study} {name}"))
        write_text(
            stem.with_suffix(".md"), f"{as_markdown(table.as_text())}\n\n{table.caption()}\n"
        )
        tests = table.tests()
        write_formats(
            stem.with_name(f"{name}_tests"), tests, as_latex(tests, _TESTS, f"{study} {name} tests")
        )
    latex = as_latex(effects.rows, _EFFECTS, f"{study} encoder effects")
    write_formats(folder / "tables" / "encoder_effects", effects.rows, latex)

    said = [] if grid.tables else list(answers)
    said += effects.sentences
    said.append(f"Report: {folder / 'index.html'}\nEach seed's scores: {results}")
    for name, table in tables.items():
        file = folder / "tables" / f"{name}.tex"
        said.append(f"{file}: {table.caption()}\n\n{as_markdown(table.as_text(), escapes=False)}")
    return "\n\n".join(["", *said])


def _by_seed(entries: Sequence[Entry]) -> pd.DataFrame:
    """A model without a seed stands under each, as it would give the same."""
    rows = []
    for entry in entries:
        summary = entry.run.summary
        own = summary.by_seed[entry.model]
        for place, seed in enumerate(summary.seeds):
            scores = {metric: x[place % len(x)] for metric, x in own.items()}
            rows.append({**entry.labels, MODEL: entry.model, "seed": seed, **scores})
    return pd.DataFrame(rows)


def _told_apart(runs: Sequence[tuple[Cell, Run]]) -> list[Run]:
    """The runs of one split get its labels as their title, and what differs as their variant."""
    found = []
    for own in map_reduce(runs, lambda x: x[1].evidence.split).values():
        first = own[0][0]
        shared = [x for axis, x in first.labels.items() if all(c.labels[axis] == x for c, _ in own)]
        for cell, run in own:
            shown = {*_SHOWN, *(f"extractor.{m}" for m in run.summary.extractors)}
            differing = {
                key: value
                for key, value in cell.settings.items()
                if key not in shown and any(x.settings.get(key) != value for x, _ in own)
            }
            is_alone = len(own) == len(runs)
            variant = describe(differing) if differing else ""
            found.append(run._replace(variant=variant, title="" if is_alone else ", ".join(shared)))
    return found
