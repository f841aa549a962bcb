"""From text cells under their roles to typed interactions, and to the places of files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pipeline.datasets import values
from pipeline.datasets.options import is_url
from pipeline.datasets.reading.times import timestamps
from pipeline.messages.errors import UserError


def interactions_from(
    cells: pd.DataFrame, table: str, date_format: str | None, details: Sequence[str] = ()
) -> pd.DataFrame:
    """`details` are further columns to keep, as text."""
    if cells.empty:
        raise UserError(f"{table} has no rows under its header. Add interactions to it.")
    frame = cells[["user_id", "item_id", *details]].copy()
    for role in ("user_id", "item_id"):
        values.refuse(cells[role] == "", cells[role], table, "is empty. Fill in or remove the row.")
    if "rating" in cells:
        frame["rating"] = values.ratings(cells["rating"], table)
    if "timestamp" in cells:
        frame["timestamp"] = timestamps(cells["timestamp"], table, date_format, cells.get("clock"))
    if "split" in cells:
        frame["split"] = values.split_labels(cells["split"], table)
    return frame.dropna(axis=1, how="all").reset_index(drop=True)


def locations(cells: pd.Series, folder: Path | None) -> pd.Series:
    """Addresses stay as they are. Without a folder, nothing else counts."""

    def location(cell: str) -> str:
        if not cell or is_url(cell):
            return cell
        return "" if folder is None else (folder / cell.replace("\\", "/")).as_posix()

    return pd.Series([*map(location, cells)], cells.index, "str")
