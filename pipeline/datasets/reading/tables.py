"""Open a user's file as a table, whatever its type."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import chunked

from pipeline.datasets.columns import Layout
from pipeline.datasets.options import SourceOptions, TableOptions
from pipeline.datasets.reading import movielens
from pipeline.datasets.reading.delimited import names_roles, read_delimited
from pipeline.datasets.reading.records import (
    field_text,
    file_type,
    frame_text,
    open_bytes,
    read_records,
)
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


def read_file(
    path: Path, layout: Layout, source: SourceOptions, usual_header: Sequence[str] | None = None
) -> Table:
    """`usual_header` serves where neither the file nor a setting has one."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check dataset.interactions and dataset.items.")
    options = source.table(layout.prefix)
    label = path.name
    kind = ".xlsx" if options.sheets else file_type(path)

    def fitness(other: Layout, row: list[str]) -> int:
        own = source.table(other.prefix)
        return other.fitness(row, own.remembered | own.columns)

    _require_type(path, kind)
    if kind in _WORKBOOKS:
        cells, sheets = read_workbook(path, options.sheets, options.header, layout, fitness)
        label += f", sheet {' and '.join(sheets)}"
    elif kind in _PARQUET:
        cells = _parquet(path, options.header)
    elif kind in (".jsonl", ".json", ".ndjson") and not options.header:
        cells = _records(path, options.encoding or "utf-8-sig")
    else:
        cells = _text(path, options, partial(fitness, layout), usual_header)
    return Table(
        str(path.parent / label), label, cells, layout, options.columns, options.remembered
    )


def is_workbook(path: Path) -> bool:
    return file_type(path) in _WORKBOOKS


def _require_type(path: Path, kind: str) -> None:
    if kind in (".xls", ".ods", ".numbers"):
        raise UserError(f"{path}: {kind} files are not read. Save it as .xlsx or .csv.")
    with open_bytes(path) as file:
        start = file.read(4)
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


def _text(
    path: Path, options: TableOptions, fitness: Any, usual_header: Sequence[str] | None
) -> pd.DataFrame:
    is_movielens = path.name in movielens.HEADERLESS
    encoding = options.encoding or ("latin-1" if is_movielens else "utf-8-sig")
    if options.header or names_roles(path, encoding, fitness):
        return read_delimited(path, encoding, options.header, fitness)
    if is_movielens:
        return movielens.read_headerless(path, encoding)
    return read_delimited(path, encoding, usual_header, fitness)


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
    return frame_text(table.to_pandas(integer_object_nulls=True)).rename(lambda row: row + 1)


def _records(path: Path, encoding: str) -> pd.DataFrame:
    def frame(chunk: list[tuple[int, dict[str, Any]]]) -> pd.DataFrame:
        rows = [
            {key: field_text(key, value) for key, value in record.items()} for _, record in chunk
        ]
        return pd.DataFrame(rows, index=[number for number, _ in chunk], dtype="str")

    chunks = [frame(chunk) for chunk in chunked(read_records(path, encoding), 100_000)]
    return pd.concat(chunks).astype("str").fillna("") if chunks else pd.DataFrame()
