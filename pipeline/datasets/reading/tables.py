"""Open a user's file as a table, whatever its type."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import chunked

from pipeline.datasets.columns import INTERACTIONS, Layout
from pipeline.datasets.options import COMPRESSED, SourceOptions, TableOptions
from pipeline.datasets.reading import delimited
from pipeline.datasets.reading.cells import require_few_columns
from pipeline.datasets.reading.formats import known_formats
from pipeline.datasets.reading.formats.base import has_marks
from pipeline.datasets.reading.nesting import as_cell, frame_text
from pipeline.datasets.reading.records import file_type, open_bytes, read_records
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.workbooks import read_workbook
from pipeline.messages.errors import UserError

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_SIGNATURES = {
    b"PK\x03\x04": ("an Excel workbook or a zip archive", "Rename it to end in .xlsx or .zip"),
    b"PAR1": ("a Parquet file", "Rename it to end in .parquet"),
    b"\x1f\x8b": ("compressed with gzip", "Add .gz to its name"),
    b"\xd0\xcf\x11\xe0": ("an old or encrypted Excel workbook", "Save it as .xlsx or .csv"),
}


def read_file(path: Path, layout: Layout, source: SourceOptions, part: str | None = None) -> Table:
    """`part` says which one of a split the file holds."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check dataset.interactions and dataset.items.")
    options = source.table(layout.prefix)
    label = path.name
    kind = ".xlsx" if options.sheets else file_type(path)
    formats = known_formats()

    def fitness(other: Layout, row: list[str]) -> int:
        own = source.table(other.prefix)
        named: dict[str, Sequence[str]] = dict(own.remembered)
        for known in formats:
            if other is INTERACTIONS and has_marks(row, known.log_marks):
                named = dict(known.columns) | named
            elif other is not INTERACTIONS and has_marks(row, known.product_marks):
                named = dict(known.items_columns) | named
        return other.fitness(row, named | own.columns)

    _require_type(path, kind)
    if kind in _WORKBOOKS:
        cells, sheets = read_workbook(path, options.sheets, options.header, layout, fitness)
        label += f", sheet {' and '.join(sheets)}"
    elif kind in _PARQUET:
        cells = _parquet(path, options.header)
    elif kind in (".jsonl", ".json", ".ndjson") and not options.header:
        cells = _records(path, options.encoding or "utf-8-sig")
    else:
        cells = read_text(path, options, partial(fitness, layout))
    name = str(path.parent / label)
    return Table(name, label, cells, layout, options.columns, options.remembered, part=part)


def is_workbook(path: Path) -> bool:
    return file_type(path) in _WORKBOOKS


def bare_name(path: Path) -> str:
    """Without the ending of a compression."""
    return path.stem if path.suffix.lower() in COMPRESSED else path.name


def _require_type(path: Path, kind: str) -> None:
    if kind in (".xls", ".ods", ".numbers"):
        raise UserError(f"{path}: {kind} files are not read. Save it as .xlsx or .csv.")
    with open_bytes(path) as file:
        start = file.read(4)
    if not start:
        raise UserError(f"{path} is empty. Export it again.")
    own = None
    if kind in _WORKBOOKS:
        own = b"PK\x03\x04"
    elif kind in _PARQUET:
        own = b"PAR1"
    for signature, (what, remedy) in _SIGNATURES.items():
        if start.startswith(signature) and signature != own:
            raise UserError(f"{path} is {what}, whatever its name says. {remedy}.")
    if kind in _WORKBOOKS and start != own:
        raise UserError(
            f"{path} cannot be read as a workbook. If it is text, let its name end in .csv, and "
            "set no sheet for it."
        )


def read_text(path: Path, options: TableOptions, fitness: delimited.Fitness) -> pd.DataFrame:
    """Its columns are named by a setting, or else by a header, or else by a format."""
    usual = [
        (known.encoding, names)
        for known in known_formats()
        for pattern, names in known.headers.items()
        if re.fullmatch(pattern, bare_name(path))
    ]
    encoding = options.encoding or (usual[0][0] if usual else "utf-8-sig")
    head = delimited.head_of(path, encoding)
    if options.header:
        header = delimited.given_header(head, options.header)
    elif named := delimited.named_header(head, fitness):
        header = named
    elif usual:
        header = delimited.given_header(head, usual[0][1])
    else:
        for known in known_formats():
            if (cells := known.cells(path)) is not None:
                return cells
        header = delimited.first_full_line(head)
    return delimited.read_delimited(path, encoding, header)


def _parquet(path: Path, header: Sequence[str] | None) -> pd.DataFrame:
    try:
        with open_bytes(path) as file:
            table = pq.read_table(file).replace_schema_metadata()
        if header:
            table = table.rename_columns(header)
    except pa.ArrowException as error:
        raise UserError(
            f"{path} is not a readable Parquet file ({error}). Save it again."
        ) from None
    require_few_columns(table.num_columns, str(path))
    return frame_text(table.to_pandas(integer_object_nulls=True)).rename(lambda row: row + 1)


def _records(path: Path, encoding: str) -> pd.DataFrame:
    def frame(chunk: list[tuple[int, dict[str, Any]]]) -> pd.DataFrame:
        rows = [{key: as_cell(value) for key, value in record.items()} for _, record in chunk]
        require_few_columns(len(set().union(*rows)), str(path))
        return pd.DataFrame(rows, index=[number for number, _ in chunk], dtype="str")

    chunks = [frame(chunk) for chunk in chunked(read_records(path, encoding), 100_000)]
    if not chunks:
        raise UserError(f"{path} is empty. Export it again.")
    return pd.concat(chunks).astype("str").fillna("")
