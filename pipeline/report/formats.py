"""A table as CSV, Markdown and LaTeX, in each of which text stays text."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from pipeline.report.tables import Rows
from pipeline.store.files import write_text
from pipeline.store.tables import write_csv


def as_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.2f}"
    return f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())


def write_formats(stem: Path, rows: Rows) -> None:
    frame = pd.DataFrame(rows, dtype=object)
    write_csv(stem.with_suffix(".csv"), frame.infer_objects().round(5))
    cells = [[as_cell(row.get(key)) for key in frame] for row in rows]
    sides = ["right" if frame[key].infer_objects().dtype.kind in "fi" else "left" for key in frame]

    def table(style: str, escape: Callable[[str], str]) -> str:
        header, *body = ([escape(cell) for cell in row] for row in [list(frame), *cells])
        return tabulate(body, header, style, disable_numparse=True, colalign=sides) + "\n"

    write_text(stem.with_suffix(".md"), table("pipe", _markdown))
    write_text(stem.with_suffix(".tex"), table("latex_booktabs", str))  # tabulate escapes LaTeX.


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)
