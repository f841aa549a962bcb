"""Files with one record a line, as JSON or as Python literals."""

import ast
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
import pandas as pd
from xopen import xopen

from pipeline.datasets.columns import is_picture_column
from pipeline.datasets.options import COMPRESSED
from pipeline.messages.errors import UserError

MAX_LINE_CHARACTERS = 4_000_000
MAX_NESTING = 50
# ASCII's unit separator. Between a list's entries, it keeps tags of several words apart.
LIST_SEPARATOR = "\x1f"
# What is left where a program has cut a text inside an emoji.
_HALF_CHARACTERS = re.compile("[\ud800-\udfff]")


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
            if number == 1 and re.match(r"\[\s*(\{|$)|\{$", line):
                raise UserError(
                    f"{path} is one JSON {'array' if line[0] == '[' else 'object'}, and not JSON "
                    "Lines. Save it with one record a line, as `jq -c '.[]'` does."
                )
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


def _limit_nesting(value: Any, levels: int) -> None:
    if isinstance(value, dict | list | tuple):
        if not levels:
            raise RecursionError
        for part in value.values() if isinstance(value, dict) else value:
            _limit_nesting(part, levels - 1)


def field_text(name: str, value: Any) -> str:
    return first_picture(value) if is_picture_column(name) else as_text(value)


def first_picture(value: Any) -> str:
    """From one address, a list of them, or Amazon 2023's list of sizes."""
    if isinstance(value, dict):
        value = [value.get(size) for size in ("large", "hi_res", "url", "thumb")]
    if isinstance(value, list | tuple | np.ndarray):
        return next(filter(None, map(first_picture, value)), "")
    return as_text(value)


def as_text(value: Any) -> str:
    """A field as one string: lists are joined, and nothing at all is ""."""
    if isinstance(value, str):
        return value if value.isascii() else _HALF_CHARACTERS.sub("\ufffd", value)
    if isinstance(value, list | tuple | np.ndarray):
        return LIST_SEPARATOR.join(filter(None, map(as_text, value)))
    if isinstance(value, dict):
        return as_text(list(value.values()))
    if isinstance(value, float | np.floating) and np.isfinite(value) and value == int(value):
        # Where whole numbers have gaps, this one may be rounded, and must not pass for an id.
        return str(int(value)) if np.spacing(np.abs(value)) <= 1 else f"{value:.16E}"
    return "" if pd.isna(value) else str(value)


def frame_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Each cell as a file would hold it."""

    def text(column: pd.Series) -> pd.Series:
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if column.dtype == object:
            return pd.Series([field_text(str(column.name), x) for x in column], dtype="str")
        if column.dtype.kind != "f":
            return column.astype("str").fillna("")
        values, places = np.unique(column.to_numpy(na_value=np.nan), return_inverse=True)
        return pd.Series(pd.array([*map(as_text, values)], "str")[places])

    frame = frame.reset_index(drop=True)
    columns = {place: text(x) for place, (_, x) in enumerate(frame.items())}
    return pd.DataFrame(columns).set_axis(frame.columns, axis=1)
