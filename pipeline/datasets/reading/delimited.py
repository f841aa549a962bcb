"""Text with a separator between its cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from more_itertools import consume, peekable, side_effect

from pipeline.datasets.ids import is_total
from pipeline.datasets.options import COMPRESSED
from pipeline.datasets.reading.records import (
    MAX_LINE_CHARACTERS,
    bounded_lines,
    open_bytes,
    open_text,
)
from pipeline.datasets.reading.table import HEADER_WITHIN, as_cells
from pipeline.messages.errors import UserError

_SEPARATORS = (",", "\t", ";", "|")
_BLOCK_BYTES = 3_000_000
_TAIL_BYTES = 100_000
# So many cells of one length show that a shorter one has been cut.
_ENOUGH_ROWS = 50


def names_roles(path: Path, encoding: str, fitness: Callable[[list[str]], int]) -> bool:
    """Whether one of the first lines is a header with known names."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    with open_text(path, encoding) as file:
        head = list(islice(bounded_lines(file, path), HEADER_WITHIN))
    return _header(head, (*_SEPARATORS, " "), fitness) is not None


def read_delimited(
    path: Path, encoding: str, header: Sequence[str] | None, fitness: Callable[[list[str]], int]
) -> pd.DataFrame:
    """The header is the line that names the most roles. It also shows the separator."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    with open_text(path, encoding) as file:
        lines = bounded_lines(file, path)
        head = list(islice(lines, HEADER_WITHIN))
        first = next((line for line in head if line.strip()), "")
        skipped = 0
        separator = max(("::", *_SEPARATORS), key=first.count)
        if separator not in first:
            separator = " "
        if not header:
            found = _header(head, _SEPARATORS, fitness) or _header(head, " ", fitness)
            found = found or _first_full_line(head)
            if not found:
                return pd.DataFrame(columns=first.strip().split(separator))
            header, separator, skipped = found
        if (cells := _by_arrow(path, encoding, separator, len(header), skipped)) is not None:
            cells = cells.set_axis(header, axis=1)
        else:
            rows = _rows(chain(head[skipped:], lines), separator, len(header), skipped, path)
            cells = as_cells(header, rows, str(path))
    _require_whole_last_line(path, encoding, separator, cells)
    return cells


def _require_whole_last_line(
    path: Path, encoding: str, separator: str, cells: pd.DataFrame
) -> None:
    """A line without its end is cut off if it is shorter than the lines above could be."""
    if len(cells) < 3 or path.suffix.lower() in (*COMPRESSED, ".zip"):  # Those have a checksum.
        return
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        *above, last = re.split("[\r\n]+", file.read().decode(encoding, errors="ignore"))
    if not last.strip() or len(above) < 2 or is_total(pd.Series([last.split(separator)[0]]))[0]:
        return
    fewest = min(len(cells.columns) - 1, *(line.count(separator) for line in above[1:]))
    *lengths, own = cells.iloc[-1000:, -1].astype("str").str.len()
    is_cut_cell = own < min(lengths) == max(lengths) and len(lengths) >= _ENOUGH_ROWS
    if last.count(separator) < fewest or is_cut_cell:
        raise UserError(
            f"{path} ends in the middle of row {cells.index[-1]}, so it may be cut off. Export it "
            "again. If it is whole, add a line break at its end."
        )


def _header(
    head: list[str], separators: Iterable[str], fitness: Callable[[list[str]], int]
) -> tuple[list[str], str, int] | None:
    options = [
        (next(csv.reader([line], delimiter=x, skipinitialspace=True), []), x, number)
        for number, line in enumerate(head, 1)
        for x in separators
    ]
    named = [option for option in options if fitness(option[0])]
    return max(named, key=lambda x: (fitness(x[0]), sum(map(bool, x[0]))), default=None)


def _first_full_line(head: list[str]) -> tuple[list[str], str, int] | None:
    """Where no name is known: the separator that gives most lines one width, and the first such."""
    options = []
    for separator in _SEPARATORS:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in head]
        for width, count in Counter(len(row) for row in rows if len(row) > 1).most_common(1):
            place = [*map(len, rows)].index(width)
            options.append(((count, width), (rows[place], separator, place + 1)))
    return max(options)[1] if options else None


def _by_arrow(
    path: Path, encoding: str, separator: str, width: int, skipped: int
) -> pd.DataFrame | None:
    """A regular file, fast. None for any other: the slow reader can name the faulty row."""
    if separator not in _SEPARATORS:
        return None
    names = [*map(str, range(width))]
    reading = pyarrow.csv.ReadOptions(
        column_names=names,
        skip_rows=skipped,
        encoding=encoding.removesuffix("-sig"),
        block_size=_BLOCK_BYTES,
        use_threads=False,
    )
    # Quotation marks stay in the cells at first, because Arrow forgives one that never closes.
    for quote in (False, '"'):
        parsing = pyarrow.csv.ParseOptions(
            delimiter=separator, quote_char=quote, ignore_empty_lines=False
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        try:
            with open_bytes(path) as file:
                table = _packed(pyarrow.csv.open_csv(file, reading, parsing, converting))
        except (pa.ArrowException, UnicodeError):
            continue
        if not _holds(table, '[\r\n]|^ +"' if quote else '"'):
            if quote and not _has_sound_quotes(path, encoding, separator):
                return None
            cells = table.to_pandas(types_mapper=pd.ArrowDtype)
            return cells.set_axis(pd.RangeIndex(skipped + 1, skipped + 1 + len(cells)))
    return None


def _packed(reader: pyarrow.csv.CSVStreamingReader) -> pa.Table:
    """A column whose cells repeat in the first block holds each only once."""
    batches = peekable(reader)
    if not batches:
        return reader.schema.empty_table()
    repeats = [2 * len(column.unique()) < len(column) for column in batches.peek().columns]

    def packed(batch: pa.RecordBatch) -> pa.RecordBatch:
        pairs = zip(batch.columns, repeats, strict=True)
        return pa.record_batch(
            [x.dictionary_encode() if y else x for x, y in pairs], batch.schema.names
        )

    return pa.Table.from_batches([*map(packed, batches)])


def _holds(table: pa.Table, pattern: str) -> bool:
    chunks = (chunk for column in table.columns for chunk in column.chunks)
    texts = (x.dictionary if pa.types.is_dictionary(x.type) else x for x in chunks)
    return any(pc.any(pc.match_substring_regex(text, pattern)).as_py() for text in texts)


def _has_sound_quotes(path: Path, encoding: str, separator: str) -> bool:
    with open_text(path, encoding) as file:
        try:
            consume(csv.reader(file, delimiter=separator, strict=True))
        except csv.Error:
            return False
    return True


def _rows(
    lines: Iterable[str], separator: str, width: int, before: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    if separator == "::":
        lines = (line.replace("::", "\t") for line in lines)
        separator = "\t"
    source = peekable(lines)
    raw = list[str]()
    number = before + 1
    while source:
        feed = side_effect(raw.append, source)
        try:
            for cells in csv.reader(feed, delimiter=separator, skipinitialspace=True, strict=True):
                if len(raw) > 1 and _are_rows(raw, separator, width):
                    raise csv.Error(f"a quotation mark opens, and swallows {len(raw) - 1} rows")
                yield number, cells
                number += len(raw)
                raw.clear()
        except csv.Error as error:
            cells = raw[0].rstrip("\r\n").split(separator)
            if separator != "\t" or len(cells) != width:
                raise UserError(
                    f"{path}, row {number}: {error}. Check its quotation marks: a cell that holds "
                    "one needs it doubled, and the whole cell quoted."
                ) from None
            # Tab-separated text often quotes nothing, so there the mark is a character.
            yield number, [x[1:-1] if re.fullmatch(r'"[^"]*"', x) else x for x in cells]
            source.prepend(*raw[1:])
            number += 1
            raw.clear()


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether the lines of one record each have a row's cells, and start alike, as ids do."""
    rows = [line.split(separator) for line in lines if line.strip()]
    if len(rows) < 2 or width < 2 or any(len(cells) < width for cells in rows):
        return False
    if separator == "\t":
        return True
    shapes = {re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", cells[0].strip('"'))) for cells in rows}
    return len(shapes) == 1
