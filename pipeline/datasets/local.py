"""The user's own tables of interactions and items."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pipeline.datasets import movielens, values
from pipeline.datasets.columns import INTERACTIONS, ITEMS, Layout
from pipeline.datasets.folders import locate
from pipeline.datasets.options import SourceOptions, is_url
from pipeline.datasets.raw import RawData
from pipeline.datasets.records import file_type
from pipeline.datasets.tables import read_cells
from pipeline.errors import UserError


def load(source: SourceOptions) -> RawData:
    tables, parts = locate(source), []
    for part, path in tables.interactions.items():
        elliot = (
            ["user_id", "item_id", "rating", "timestamp"]
            if part and file_type(path) == ".tsv"
            else None
        )
        cells = _cells(path, INTERACTIONS, source, source.header or elliot)
        cells = cells.assign(split=part) if part else cells
        parts.append(interactions_from(cells, str(path), source.date_format))
    raw = RawData(pd.concat(parts, ignore_index=True), load_items(tables.items, source))
    return replace(raw, users=movielens.read_headerless(tables.users)) if tables.users else raw


def _cells(
    path: Path, layout: Layout, source: SourceOptions, header: list[str] | None = None
) -> pd.DataFrame:
    if path.name in movielens.HEADERLESS and path.is_file() and not header:
        return movielens.read_headerless(path)
    return read_cells(path, layout, source, header)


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
        frame["timestamp"] = values.timestamps(cells["timestamp"], table, date_format)
    if "split" in cells:
        frame["split"] = values.split_labels(cells["split"], table)
    return frame.dropna(axis=1, how="all").reset_index(drop=True)


def load_items(path: Path | None, source: SourceOptions) -> pd.DataFrame:
    if not path:
        return pd.DataFrame({"item_id": []}, dtype="str")
    return items_from(_cells(path, ITEMS, source), str(path), path.parent)


def items_from(cells: pd.DataFrame, table: str, folder: Path) -> pd.DataFrame:
    """Relative picture paths start at `folder`."""
    items = cells.drop_duplicates()
    ids = items["item_id"]
    values.refuse(ids == "", ids, table, "is empty. Fill in or remove the row.")
    values.refuse(ids.duplicated(), ids, table, "has a different row above. Keep only one.")
    if "image" in items:
        items["image"] = pd.array(
            [_picture_location(cell, folder) for cell in items["image"]], "str"
        )
    return items.reset_index(drop=True)


def _picture_location(image: str, folder: Path) -> str:
    return image if not image or is_url(image) else str(folder / image.replace("\\", "/"))
