"""Text with a separator between its cells."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import pandas as pd
from more_itertools import peekable, side_effect

from pipeline.datasets.reading.records import MAX_LINE_CHARACTERS, bounded_lines, open_text
from pipeline.datasets.reading.table import HEADER_WITHIN, as_cells
from pipeline.errors import UserError

_SEPARATORS = (",", "\t", ";", "|")


def read_delimited(
    path: Path, encoding: str, header: Sequence[str] | None, fitness: Callable[[list[str]], int]
) -> pd.DataFrame:
    """The header is the line that names the most roles. It also shows the separator."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    with open_text(path, encoding) as file:
        lines = bounded_lines(file, path)
        head = list(islice(lines, HEADER_WITHIN))
        first, skipped = next((line for line in head if line.strip()), ""), 0
        separator = max(("::", *_SEPARATORS), key=first.count)
        separator = separator if separator in first else " "
        if not header:
            found = _header(head, _SEPARATORS, fitness) or _header(head, " ", fitness)
            if not found:
                return pd.DataFrame(columns=first.strip().split(separator))
            header, separator, skipped = found
        rows = _rows(chain(head[skipped:], lines), separator, len(header), skipped, path)
        return as_cells(header, rows, str(path))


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


def _rows(
    lines: Iterable[str], separator: str, width: int, before: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    if separator == "::":
        lines, separator = (line.replace("::", "\t") for line in lines), "\t"
    source, raw, number = peekable(lines), list[str](), before + 1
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
