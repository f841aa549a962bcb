"""Tables that a program hands over, read as if from a file."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pipeline.datasets.columns import INTERACTIONS, ITEMS, Layout
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading.cells import require_few_columns
from pipeline.datasets.reading.joining import read_items_alone, read_shop
from pipeline.datasets.reading.nesting import frame_text
from pipeline.datasets.reading.table import Table
from pipeline.datasets.shop import Shop
from pipeline.messages.errors import UserError

log = logging.getLogger(__name__)

_USUAL = SourceOptions()


def read_frames(interactions: Any, items: Any = None, options: SourceOptions = _USUAL) -> Shop:
    """Paths start at the working directory."""
    orders = _table(interactions, INTERACTIONS, "interactions", options)
    if items is interactions:
        return _shop(orders, None, options, is_wide=True)
    return _shop(orders, items, options)


def read_interactions(
    table: Any, name: str, options: SourceOptions = _USUAL, items: Any = None
) -> pd.DataFrame:
    return _shop(_table(table, INTERACTIONS, name, options), items, options).events


def read_items(table: Any, options: SourceOptions = _USUAL) -> pd.DataFrame:
    found = None if table is None else _table(table, ITEMS, "items", options)
    return read_items_alone(found, options, Path.cwd())


def _shop(orders: Table, items: Any, options: SourceOptions, is_wide: bool = False) -> Shop:
    products = None if items is None else _table(items, ITEMS, "items", options)
    raw = read_shop({None: orders}, products, options, Path.cwd(), is_wide)
    for step in raw.account.removed:
        log.warning(f"{orders.name}: left out {step['rows']:,} rows as {step['step']}.")
    return raw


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


def _table(given: Any, layout: Layout, name: str, options: SourceOptions) -> Table:
    frame = as_frame(given, name)
    require_few_columns(len(frame.columns), name)
    cells = frame_text(frame)
    own = options.table(layout.prefix)
    return Table(name, name, cells, layout, mapped=own.columns, remembered=own.remembered)
