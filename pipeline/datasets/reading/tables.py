"""Read a user's table as text cells, whatever its file type."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import chunked, spy

from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading.columns import Layout, plain_name
from pipeline.datasets.reading.records import (
    MAX_LINE_CHARACTERS,
    bounded_lines,
    field_text,
    file_type,
    open_bytes,
    open_text,
    read_records,
)
from pipeline.datasets.reading.workbooks import open_sheets
from pipeline.errors import UserError

_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 30

Rows = Iterable[tuple[int, Sequence[str]]]


def read_cells(
    path: Path, layout: Layout, source: SourceOptions, header: list[str] | None = None
) -> pd.DataFrame:
    """Stripped text, indexed by the file's row numbers, with known columns under their roles."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check dataset.interactions and dataset.items.")
    kind = file_type(path)
    mapped: Mapping[str, str] = {str(role): name for role, name in source.columns.items()}
    if kind in (".parquet", ".pq"):
        cells = _parquet(path)
    elif kind in (".xlsx", ".xlsm"):
        cells = _workbook(path, layout, mapped, header)
    elif kind in (".xls", ".ods", ".numbers"):
        raise UserError(f"{path}: {kind} files are not read. Save it as .xlsx or .csv.")
    elif kind in (".jsonl", ".json", ".ndjson"):
        cells = _records(path, source.encoding)
    elif header:
        cells = read_headerless(path, header, source.encoding)
    else:
        cells = _delimited(path, layout, mapped, source.encoding)
    return with_roles(cells, layout, mapped, str(path))


def with_roles(
    cells: pd.DataFrame, layout: Layout, mapped: Mapping[str, str], name: str
) -> pd.DataFrame:
    header = [str(column) for column in cells.columns]
    roles = layout.find(header, mapped)
    expected = [*layout.required, *(role for role in layout.optional if role in mapped)]
    if absent := [role for role in expected if role not in roles]:
        raise UserError(
            f"{name} has no column for {' or '.join(absent)}; its columns are "
            f"{', '.join(header)[:300] or 'none'}. Name the column in dataset.columns, as in "
            f"{{{absent[0]}: my_column}}. A file without a header row needs dataset.header."
        )
    columns = {role: cells.iloc[:, place] for role, place in roles.items()}
    for place, other in enumerate(map(plain_name, header)):
        if other and place not in roles.values() and other not in layout.optional:
            columns.setdefault(other, cells.iloc[:, place])
    frame = pd.DataFrame({key: column.str.strip() for key, column in columns.items()})
    return frame[(frame != "").any(axis=1)]


def read_headerless(path: Path, header: Sequence[str], encoding: str) -> pd.DataFrame:
    with open_text(path, encoding) as file:
        first, lines = spy(bounded_lines(file, path))
        separator = max(_SEPARATORS, key="".join(first).count)
        return _frame(header, _split(lines, separator, 0, path), path)


def _parquet(path: Path) -> pd.DataFrame:
    try:
        with open_bytes(path) as file:
            table = pq.read_table(file)
    except pa.ArrowException as error:
        raise UserError(
            f"{path} is not a readable Parquet file ({error}). Save it again."
        ) from None
    columns = {
        name: [field_text(name, value) for value in table[name].to_pylist()]
        if pa.types.is_nested(table[name].type) or pa.types.is_binary(table[name].type)
        else table[name].cast(pa.string()).fill_null("").to_pandas().array
        for name in table.column_names
    }
    return pd.DataFrame(columns, index=range(1, len(table) + 1), dtype="str")


def _records(path: Path, encoding: str) -> pd.DataFrame:
    def frame(chunk: list[tuple[int, dict[str, Any]]]) -> pd.DataFrame:
        rows = [
            {key: field_text(key, value) for key, value in record.items()} for _, record in chunk
        ]
        return pd.DataFrame(rows, index=[number for number, _ in chunk], dtype="str")

    chunks = [frame(chunk) for chunk in chunked(read_records(path, encoding), 100_000)]
    return pd.concat(chunks).astype("str").fillna("") if chunks else pd.DataFrame()


def _workbook(
    path: Path, layout: Layout, mapped: Mapping[str, str], header: list[str] | None
) -> pd.DataFrame:
    """The header is the row that names the most known columns, on any sheet."""

    def fitness(cells: Sequence[str]) -> tuple[bool, int]:
        roles = layout.find(cells, mapped)
        return set(layout.required) <= set(roles), len(roles)

    with open_sheets(path) as sheets:
        if header:
            return _frame(header, enumerate(sheets[0], 1), path)
        candidates = []
        for sheet in sheets:
            head = list(islice(sheet, _HEADER_WITHIN))
            candidates += [(cells, n, chain(head[n:], sheet)) for n, cells in enumerate(head, 1)]
        if not candidates:
            return pd.DataFrame()
        names, number, body = max(candidates, key=lambda candidate: fitness(candidate[0]))
        # Cells beside the table are notes.
        return _frame(names, enumerate((cells[: len(names)] for cells in body), number + 1), path)


def _delimited(
    path: Path, layout: Layout, mapped: Mapping[str, str], encoding: str
) -> pd.DataFrame:
    """The header is the first line that names the ids; it also shows the separator."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    with open_text(path, encoding) as file:
        lines = bounded_lines(file, path)
        head = list(islice(lines, _HEADER_WITHIN))
        for skipped, line in enumerate(head):
            for separator in _SEPARATORS:
                header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if set(layout.required) <= set(layout.find(header, mapped)):
                    body = chain(head[skipped + 1 :], lines)
                    return _frame(header, _split(body, separator, skipped + 1, path), path)
    first = "".join(head[:1]).strip()
    return pd.DataFrame(columns=first.split(max(_SEPARATORS, key=first.count)))


def _split(lines: Iterable[str], separator: str, before: int, path: Path) -> Iterator[Any]:
    # Tab-separated text may start a cell with a bare quotation mark.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=separator != "\t")
    number = before + 1
    try:
        for cells in reader:
            yield number, cells
            number = before + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, row {number}: {error}. Check its quotation marks.") from None


def _frame(header: Sequence[str], rows: Rows, path: Path) -> pd.DataFrame:
    width = len(header)

    def fitted(number: int, cells: Sequence[str]) -> Sequence[str]:
        if len(cells) == width:
            return cells
        if any(cell.strip() for cell in cells[width:]):
            raise UserError(
                f"{path}, row {number}: {len(cells)} cells under {width} column names. "
                "Put text that holds the separator in double quotation marks."
            )
        return [*cells[:width], *[""] * (width - len(cells))]

    chunks = [
        pd.DataFrame([fitted(*row) for row in chunk], [row[0] for row in chunk], dtype="str")
        for chunk in chunked(rows, 100_000)
    ]
    frame = pd.concat(chunks) if chunks else pd.DataFrame(columns=range(width), dtype="str")
    return frame.set_axis(header, axis=1)
