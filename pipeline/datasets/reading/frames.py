"""Tables that a program hands over, read as if from a file."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.datasets.options import SourceOptions
from pipeline.datasets.raw import RawData
from pipeline.datasets.reading.columns import INTERACTIONS, ITEMS, Layout
from pipeline.datasets.reading.records import field_text
from pipeline.datasets.reading.rows import interactions_from, items_from
from pipeline.datasets.reading.tables import with_roles
from pipeline.errors import UserError

_USUAL = SourceOptions()


def read_frames(interactions: Any, items: Any = None, options: SourceOptions = _USUAL) -> RawData:
    """Paths start at the working directory."""
    rows = read_interactions(interactions, "interactions", options)
    return RawData(rows, read_items(items, options), folder=str(Path.cwd()))


def read_interactions(table: Any, name: str, options: SourceOptions = _USUAL) -> pd.DataFrame:
    return interactions_from(_cells(table, INTERACTIONS, name, options), name, options.date_format)


def read_items(table: Any, options: SourceOptions = _USUAL) -> pd.DataFrame:
    if table is None:
        return pd.DataFrame({"item_id": []}, dtype="str")
    return items_from(_cells(table, ITEMS, "items", options), "items", Path.cwd())


def as_frame(table: Any, name: str) -> pd.DataFrame:
    """From pandas, or from whatever speaks Arrow, as polars does."""
    if isinstance(table, pd.DataFrame):
        return table
    try:
        if hasattr(table, "__arrow_c_stream__"):
            return pa.table(table).to_pandas(integer_object_nulls=True)
    except pa.ArrowException:
        pass  # It is a single column.
    raise UserError(
        f"{name} must be a table with named columns, from pandas, polars or Arrow, and not a "
        f"{type(table).__name__}. Read a file, or collect a lazy frame, first."
    )


def as_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Whole floats lose their ".0", so that ids match across tables."""

    def text(column: pd.Series) -> pd.Series:
        if column.dtype != object:
            return column.convert_dtypes().astype("str").fillna("")
        values = (x.tolist() if isinstance(x, np.ndarray) else x for x in column.fillna(""))
        return pd.Series([field_text(str(column.name), x) for x in values], column.index, "str")

    frame = frame.reset_index(drop=True)
    return pd.concat([text(x) for _, x in frame.items()], axis=1) if frame.shape[1] else frame


def _cells(table: Any, layout: Layout, name: str, options: SourceOptions) -> pd.DataFrame:
    mapped = {str(role): column for role, column in options.columns.items()}
    return with_roles(as_cells(as_frame(table, name)), layout, mapped, name)
