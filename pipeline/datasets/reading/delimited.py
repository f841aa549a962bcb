"""Text with a separator between its cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pipeline.datasets.ids import is_total
from pipeline.datasets.options import COMPRESSED
from pipeline.datasets.reading.cells import BLOCK_ROWS, packed, require_few_columns
from pipeline.datasets.reading.records import MAX_LINE_CHARACTERS, bounded_lines, open_text
from pipeline.messages.errors import UserError

HEADER_WITHIN = 30
_SEPARATORS = (",", "\t", ";", "|")
_TAIL_BYTES = 100_000
# So many cells of one length show that a shorter one has been cut.
_ENOUGH_ROWS = 50

Fitness = Callable[[list[str]], int]


class Header(NamedTuple):
    names: Sequence[str]
    separator: str
    lines: int
    """How many lie above the first row."""


class Quoting(NamedTuple):
    """How a file writes a quotation mark in a cell."""

    is_escaped: bool = False
    is_plain: bool = False
    """Whether nothing is quoted, so that the mark is a character like any other."""


class _BadQuotes(UserError):
    pass


def head_of(path: Path, encoding: str) -> list[str]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    with open_text(path, encoding) as file:
        head = list(islice(bounded_lines(file, path), HEADER_WITHIN))
    first = next((line for line in head if line.strip()), None)
    if first is None:
        raise UserError(f"{path} is empty. Export it again.")
    require_few_columns(max(map(len, _split(first).values())), str(path))
    return head


def named_header(head: list[str], fitness: Fitness) -> Header | None:
    """The line that names the most roles. It also shows the separator."""
    for separators in (_SEPARATORS, [" "]):
        options = [
            Header(names, separator, number)
            for number, line in enumerate(head, 1)
            for separator, names in _split(line, separators).items()
            if fitness(names)
        ]
        if options:
            return max(options, key=lambda x: (fitness([*x.names]), sum(map(bool, x.names))))
    return None


def first_full_line(head: list[str]) -> Header:
    """Where no name is known: the separator that gives most lines one width, and the first such."""
    lines = [*map(_split, head)]
    options = []
    for separator in _SEPARATORS:
        widths = [len(line[separator]) for line in lines]
        for width, count in Counter(x for x in widths if x > 1).most_common(1):
            place = widths.index(width)
            options.append((count, width, Header(lines[place][separator], separator, place + 1)))
    if options:
        return max(options)[2]
    place = next(place for place, line in enumerate(head) if line.strip())
    return Header(head[place].split(), " ", place + 1)


def given_header(head: list[str], names: Sequence[str]) -> Header:
    first = next(line for line in head if line.strip())
    separator = "\t" if "\t" in first else max(("::", *_SEPARATORS), key=first.count)
    return Header(names, separator if separator in first else " ", lines=0)


def read_delimited(path: Path, encoding: str, header: Header) -> pd.DataFrame:
    """By the first way of quoting that fits the whole file."""
    ways = [Quoting(), Quoting(is_escaped=True)]
    if header.separator not in (",", ";"):
        ways.append(Quoting(is_plain=True))
    faults = []
    for way in ways:
        try:
            with open_text(path, encoding) as file:
                lines = islice(bounded_lines(file, path), header.lines, None)
                blocks = _blocks(lines, header, way, path)
                cells = packed(blocks, header.names, first_row=header.lines + 1, name=str(path))
        except _BadQuotes as fault:
            faults.append(fault)
        else:
            _require_whole_last_line(path, encoding, header.separator, cells)
            return cells
    raise UserError(str(faults[0]))


def _split(line: str, separators: Iterable[str] = _SEPARATORS) -> dict[str, list[str]]:
    return {x: next(csv.reader([line], delimiter=x, skipinitialspace=True), []) for x in separators}


def _blocks(
    lines: Iterable[str], header: Header, way: Quoting, path: Path
) -> Iterator[list[list[str]]]:
    separator = header.separator
    if separator == "::":
        lines = (line.replace("::", "\t") for line in lines)
        separator = "\t"
    if way.is_escaped:
        lines = (
            line.replace("\\\\", "\0").replace('\\"', '""').replace("\0", "\\") for line in lines
        )
    quote = None if way.is_plain else '"'
    reader = csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    above = header.lines

    def fault(row: int, cause: object) -> _BadQuotes:
        return _BadQuotes(
            f"{path}, row {above + row + 1}: {cause}. Check its quotation marks: a cell that holds "
            "one needs it doubled, and the whole cell quoted."
        )

    while True:
        rows: list[list[str]] = []
        before = reader.line_num
        try:
            rows.extend(islice(reader, BLOCK_ROWS))
        except csv.Error as error:
            raise fault(len(rows), error) from None
        if not rows:
            return
        if reader.line_num - before > len(rows):
            for row, cells in enumerate(rows):
                if count := _swallowed(cells, separator, len(header.names)):
                    raise fault(row, f"a quotation mark opens, and swallows {count} rows")
        yield rows
        above += len(rows)


def _swallowed(cells: list[str], separator: str, width: int) -> int:
    """A record's further lines, if each has a row's cells and they start alike, as ids do."""
    rows = [line.split(separator) for line in re.findall("[^\r\n]+", separator.join(cells))]
    if len(rows) < 2 or width < 2 or any(len(row) < width for row in rows):
        return 0
    shapes = {re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", row[0])) for row in rows}
    return len(rows) - 1 if separator == "\t" or len(shapes) == 1 else 0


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
