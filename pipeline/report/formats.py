"""A table as CSV, Markdown and LaTeX, in each of which text stays text."""

import re
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from pipeline.report.latex import as_latex
from pipeline.report.tables import Rows, as_cell
from pipeline.store.files import write_text
from pipeline.store.tables import write_csv


def write_formats(stem: Path, rows: Rows, latex: str | None = None) -> None:
    """Without rows, an earlier table of this name goes."""
    if not rows:
        for ending in (".csv", ".md", ".tex"):
            stem.with_suffix(ending).unlink(missing_ok=True)
        return
    write_csv(stem.with_suffix(".csv"), pd.DataFrame(rows, dtype=object).infer_objects().round(5))
    write_text(stem.with_suffix(".md"), f"{as_markdown(rows)}\n")
    write_text(
        stem.with_suffix(".tex"), latex or as_latex(rows, f"{stem.name.capitalize()}.", stem.name)
    )


def as_markdown(rows: Rows, escapes: bool = True) -> str:
    frame = pd.DataFrame(rows, dtype=object)
    cells = [[as_cell(row.get(key)) for key in frame] for row in rows]
    sides = ["right" if frame[key].infer_objects().dtype.kind in "fi" else "left" for key in frame]
    header, *body = ([*map(_markdown if escapes else str, row)] for row in [list(frame), *cells])
    return tabulate(body, header, "pipe", disable_numparse=True, colalign=sides)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)
