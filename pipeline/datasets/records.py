"""Files with one record a line, as JSON or as Python literals."""

import ast
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from xopen import xopen

from pipeline.errors import UserError

MAX_LINE_CHARACTERS = 4_000_000


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Plain or compressed. A fault while reading becomes a message that names the file."""
    try:
        with xopen(path, "rt", encoding=encoding, newline="", threads=0) as file:
            yield file
    except UnicodeError:
        raise UserError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or set "
            "dataset.encoding (Excel writes cp1252 or utf-16)."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(
            f"{path} cannot be read: {error}. If it is damaged, delete it or fetch it again."
        ) from None


def bounded_lines(file: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                "characters. The file must hold one record a line."
            )
        yield line


def read_records(
    path: Path, encoding: str = "utf-8-sig", wanted: Callable[[str], bool] = lambda line: True
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Stream (line number, record). Lines that are not `wanted` are never parsed."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(bounded_lines(file, path), start=1):
            line = line.strip()
            if not line or not wanted(line):
                continue
            try:
                # The 2014 metadata is Python's own notation; literal_eval runs no code.
                record = ast.literal_eval(line) if line.startswith("{'") else json.loads(line)
                if not isinstance(record, dict):
                    raise ValueError("it has no named fields")
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
                cause = str(error)[:100] or "nested too deeply"
                raise UserError(
                    f"{path}, line {number}: not a record ({cause}). Mend or remove the line."
                ) from None
            yield number, record


def as_text(value: Any) -> str:
    """A field as one string: lists are joined, and nothing at all is ""."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return " ".join(filter(None, map(as_text, value)))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value)
