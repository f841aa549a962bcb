"""Open files, and read those that hold records, as JSON or as Python literals."""

import ast
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TextIO

from xopen import xopen

from pipeline.datasets.options import COMPRESSED
from pipeline.messages.errors import UserError

MAX_LINE_CHARACTERS = 4_000_000
MAX_NESTING = 50
_BLOCK_LINES = 1000
# An array, or an object over several lines.
_DOCUMENT = r"\s*(\[|\{\s*\n)"


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Plain or compressed. A fault while reading becomes a message that names the file."""
    try:
        if path.suffix.lower() == ".zip":
            with (
                zipfile.ZipFile(path) as archive,
                archive.open(_only_member(archive, path)) as file,
            ):
                yield file
        elif path.suffix.lower() in COMPRESSED:
            with xopen(path, "rb", threads=0) as file:
                yield file
        else:
            with path.open("rb") as file:
                yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path} cannot be read: {error}. If it is damaged, delete it or fetch it again."
        ) from None


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    names = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX/" not in x]
    if len(names) != 1:
        raise UserError(f"{path} holds {len(names)} files. Unpack it, and name the table itself.")
    return names[0]


def file_type(path: Path) -> str:
    """The ending of the name under any compression, such as ".csv"."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return Path(_only_member(archive, path)).suffix.lower()
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with open_bytes(path) as file:
            yield io.TextIOWrapper(file, encoding, newline="")
    except UnicodeError:
        raise UserError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or set "
            "dataset.encoding, or dataset.items_encoding for the items alone (Excel writes cp1252 "
            "or utf-16)."
        ) from None


def bounded_lines(file: TextIO, path: Path) -> Iterator[str]:
    def blocks() -> Iterator[list[str]]:
        lines = iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), "")
        above = 0
        while block := list(islice(lines, _BLOCK_LINES)):
            if len(longest := max(block, key=len)) > MAX_LINE_CHARACTERS:
                raise UserError(
                    f"{path}, line {above + block.index(longest) + 1}: longer than the limit of "
                    f"{MAX_LINE_CHARACTERS:,} characters. The file must hold one record a line."
                )
            yield block
            above += len(block)

    return chain.from_iterable(blocks())


def read_records(
    path: Path, encoding: str = "utf-8-sig", wanted: Callable[[str], bool] = lambda line: True
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each with its number. Of a file with one a line, only the `wanted` lines are parsed."""
    with open_text(path, encoding) as file:
        is_document = re.match(_DOCUMENT, file.read(1000))
    if is_document:
        yield from enumerate(_document(path, encoding), start=1)
        return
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
                if line.count("[") + line.count("{") > MAX_NESTING:
                    _limit_nesting(record, MAX_NESTING)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
                too_deep = isinstance(error, RecursionError | MemoryError)
                cause = f"nested more than {MAX_NESTING} deep" if too_deep else str(error)[:100]
                raise UserError(
                    f"{path}, line {number}: not a record ({cause}). Mend or remove the line."
                ) from None
            yield number, record


def _document(path: Path, encoding: str) -> list[dict[str, Any]]:
    """An array of records, which may be the only array in an object."""
    try:
        with open_text(path, encoding) as file:
            found = json.load(file)
        _limit_nesting(found, MAX_NESTING)
    except RecursionError:
        raise UserError(f"{path} is nested more than {MAX_NESTING} deep. Flatten it.") from None
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not JSON ({error.msg}). Mend it.") from None
    arrays = (
        [x for x in found.values() if isinstance(x, list)] if isinstance(found, dict) else [found]
    )
    if len(arrays) != 1 or not all(isinstance(record, dict) for record in arrays[0]):
        raise UserError(f"{path} is not one array of records. Save it as one, or with one a line.")
    return arrays[0]


def _limit_nesting(value: Any, levels: int) -> None:
    if isinstance(value, dict | list | tuple):
        if not levels:
            raise RecursionError
        for part in value.values() if isinstance(value, dict) else value:
            _limit_nesting(part, levels - 1)
