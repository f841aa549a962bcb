"""The rating track's page, and its tables as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.report.formats import write_formats
from pipeline.report.page import TEMPLATES
from pipeline.report.tables import Rows
from pipeline.store.files import write_text


def write_rating_report(
    folder: Path, tables: Mapping[str, pd.DataFrame], notes: Mapping[str, Sequence[str]]
) -> None:
    """`notes` holds what was said of each dataset."""
    shown = {name: as_rows(table) for name, table in tables.items()}
    for name, rows in shown.items():
        if rows:
            write_formats(folder / "tables" / name, rows)
    page = TEMPLATES.get_template("ratings.html").render(tables=shown, notes=notes)
    write_text(folder / "index.html", page)


def as_rows(table: pd.DataFrame) -> Rows:
    return [{key: _cell(key, x) for key, x in row.items()} for row in table.to_dict("records")]


def _cell(column: str, value: Any) -> Any:
    if pd.isna(value):
        return ""
    if column not in ("rmse", "mae"):
        return value
    return f"{value:.4f}" if value < 1000 else f"{value:.4g}"
