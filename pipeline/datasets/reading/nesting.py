"""Cells that hold a list or a record, and any other value, as text."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

# ASCII's unit separator. Between a list's entries, it keeps tags of several words apart.
LIST_SEPARATOR = "\x1f"
# What is left where a program has cut a text inside an emoji.
_HALF_CHARACTERS = re.compile("[\ud800-\udfff]")
_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# NumPy prints a list without commas.
_ARRAY = re.compile(rf"\[{_STRING}(?:\s+{_STRING})+\]")
_LISTS = (list, tuple, np.ndarray)


def as_text(value: Any) -> str:
    """A field as one string: lists are joined, and nothing at all is ""."""
    if isinstance(value, str):
        return value if value.isascii() else _HALF_CHARACTERS.sub("\ufffd", value)
    if isinstance(value, _LISTS):
        return LIST_SEPARATOR.join(filter(None, map(as_text, value)))
    if isinstance(value, dict):
        return as_text(list(value.values()))
    if isinstance(value, float | np.floating) and np.isfinite(value) and value == int(value):
        # Where whole numbers have gaps, this one may be rounded, and must not pass for an id.
        return str(int(value)) if np.spacing(np.abs(value)) <= 1 else f"{value:.16E}"
    return "" if pd.isna(value) else str(value)


def as_cell(value: Any) -> str:
    """Like `as_text`, but records keep their fields' names, as JSON."""
    first = value[0] if isinstance(value, _LISTS) and len(value) else value
    if not isinstance(first, dict):
        return as_text(value)
    return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def is_nested(cells: pd.Series) -> pd.Series:
    """Whether each starts as a record, or a list of texts or records. [REC] is a film."""
    return cells.str.match(r"""(\[\s*)*(\{\s*)?(['"]|[\]}]+$)""") & cells.str.match(r"[\[{]")


def parsed(cell: str) -> Any:
    """As JSON, Python or NumPy printed it. Any other cell stays text."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _ARRAY.fullmatch(cell):
            return [*map(ast.literal_eval, re.findall(_STRING, cell))]
        return ast.literal_eval(cell)  # It runs no code.
    return cell


def first_picture(value: Any) -> str:
    """From one address, a list of them, or records of a picture's sizes."""
    if isinstance(value, dict):
        value = [value.get(size) for size in ("large", "hi_res", "url", "src", "thumb")]
    if isinstance(value, _LISTS):
        return next(filter(None, map(first_picture, value)), "")
    return as_text(value)


def frame_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Each cell as a file would hold it."""

    def text(column: pd.Series) -> pd.Series:
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if column.dtype == object:
            return pd.Series([*map(as_cell, column)], dtype="str")
        if column.dtype.kind != "f":
            return column.astype("str").fillna("")
        values, places = np.unique(column.to_numpy(na_value=np.nan), return_inverse=True)
        return pd.Series(pd.array([*map(as_text, values)], "str")[places])

    frame = frame.reset_index(drop=True)
    columns = {place: text(x) for place, (_, x) in enumerate(frame.items())}
    return pd.DataFrame(columns).set_axis(frame.columns, axis=1)
