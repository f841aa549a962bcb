"""Excel workbooks: the choice of sheet, and its cells as text."""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.datasets.columns import INTERACTIONS, ITEMS, Layout, plain_name
from pipeline.datasets.reading.cells import packed
from pipeline.datasets.reading.delimited import HEADER_WITHIN
from pipeline.datasets.reading.nesting import as_text
from pipeline.datasets.reading.records import open_bytes
from pipeline.messages.errors import UserError

MAX_UNPACKED_BYTES = 1_000_000_000
_EXCEL_DIGITS = 15

Fitness = Callable[[Layout, list[str]], int]


def read_workbook(
    path: Path, names: Sequence[str], header: Sequence[str] | None, layout: Layout, fitness: Fitness
) -> tuple[pd.DataFrame, list[str]]:
    """The named sheets one under another, or the one visible sheet that fits. Gives their names."""
    with _open(path) as sheets:
        by_name = {sheet.title.strip().casefold(): sheet for sheet in sheets}
        if absent := [name for name in names if name.strip().casefold() not in by_name]:
            raise UserError(
                f"{path} has no sheet {absent[0]}, which {layout.setting('sheet')} names. Its "
                f"sheets are {', '.join(sheet.title for sheet in sheets)}."
            )
        chosen = [by_name[name.strip().casefold()] for name in names]
        chosen = chosen or [_only_fitting(path, sheets, bool(header), layout, fitness)]
        parts = [_cells(x, header, lambda row: fitness(layout, row), str(path)) for x in chosen]
    if len({tuple(map(plain_name, part)) for part in parts}) > 1:
        raise UserError(f"{path}: the sheets {', '.join(names)} must have the same columns.")
    if len(parts) > 1:
        parts = [
            part.set_axis(parts[0].columns, axis=1).rename(f"{{}} of sheet {number}".format)
            for number, part in enumerate(parts, 1)
        ]
    return pd.concat(parts), [sheet.title for sheet in chosen]


def _only_fitting(
    path: Path, sheets: list[Any], is_headerless: bool, layout: Layout, fitness: Fitness
) -> Any:
    def fit(sheet: Any) -> tuple[bool, bool, bool]:
        head = list(islice(_rows(sheet), HEADER_WITHIN))
        own, orders = (
            max((fitness(x, r) for r in head), default=0) for x in (layout, INTERACTIONS)
        )
        if is_headerless:
            return any(map(any, head)), True, True
        return own > 0, own > 0 and not (layout is ITEMS and orders), own > 1

    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    fits = [*map(fit, visible)]
    first, *rivals = [sheet for sheet, x in zip(visible, fits, strict=True) if x == max(fits)]
    if rivals and max(fits)[0]:
        names = ", ".join(repr(sheet.title) for sheet in (first, *rivals))
        raise UserError(
            f"{path}: the sheets {names} could each be meant. Name one in "
            f"{layout.setting('sheet')}, or read them all with [{names}]."
        )
    return first


def _cells(
    sheet: Any, header: Sequence[str] | None, fitness: Callable[[list[str]], int], name: str
) -> pd.DataFrame:
    rows = list(_rows(sheet))
    skipped = 0
    for column, first, last in _merged(sheet):
        value = "".join("".join(x[column - 1 : column]) for x in rows[first - 1 : first])
        for row in rows[first:last]:
            row += [""] * (column - len(row))
            row[column - 1] = value
    if not header:
        head = rows[:HEADER_WITHIN] or [[]]
        header = max(head, key=lambda row: (fitness(row), sum(map(bool, row))))
        skipped = head.index(header) + 1
    # Cells beside the table are notes.
    body = [row[: len(header)] for row in rows[skipped:]]
    return packed([body] if body else [], header, skipped + 1, name).astype("str")


def _merged(sheet: Any) -> Iterator[tuple[int, int, int]]:
    """Each merged cell's column, first row and last row."""
    for span in [] if sheet.parent.read_only else sheet.merged_cells.ranges:
        yield span.min_col, span.min_row, span.max_row


def _has_merged_rows(archive: zipfile.ZipFile) -> bool:
    """openpyxl's streaming, which is faster and smaller, leaves merged cells out."""
    sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    span = rb"mergeCell ref=.[A-Z]+(\d+):[A-Z]+(\d+)"
    return any(first != last for sheet in sheets for first, last in re.findall(span, sheet))


@contextmanager
def _open(path: Path) -> Iterator[list[Any]]:
    import openpyxl  # Slow to import, and most tables are not workbooks.

    # It warns of styles and extensions, which say nothing about the cells.
    with open_bytes(path) as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        archive = zipfile.ZipFile(file)
        if sum(part.file_size for part in archive.filelist) > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB. "
                "Save it as CSV."
            )
        try:
            streams = not _has_merged_rows(archive)
            with closing(
                openpyxl.load_workbook(file, read_only=streams, data_only=True)
            ) as workbook:
                yield workbook.worksheets
        except (KeyError, ValueError, SyntaxError) as error:
            raise UserError(
                f"{path} is not a readable workbook ({error}). Save it again."
            ) from None


def _rows(sheet: Any) -> Iterator[list[str]]:
    if sheet.parent.read_only:
        sheet.reset_dimensions()  # Some programs store a wrong size, which cuts the table short.
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    """The number 7 under the format 000 is the id 007. A longer number shows that it is rounded."""
    text = as_text(cell.value)
    if not text.isdecimal() or cell.data_type != "n":
        return text
    if len(text) > _EXCEL_DIGITS:
        return f"{cell.value:.15E}"
    return text if cell.number_format.strip("0") else text.zfill(len(cell.number_format))
