"""The user's own tables of interactions and items."""

from pathlib import Path

import pandas as pd

from pipeline.datasets import values
from pipeline.datasets.columns import INTERACTIONS, ITEMS
from pipeline.datasets.options import SourceOptions, is_url
from pipeline.datasets.raw import RawData
from pipeline.datasets.tables import read_cells
from pipeline.errors import UserError
from pipeline.store.files import user_path


def load(source: SourceOptions) -> RawData:
    path = user_path(source.interactions or "")
    cells = read_cells(path, INTERACTIONS, source, source.header)
    return RawData(interactions_from(cells, str(path), source.date_format), load_items(source))


def interactions_from(cells: pd.DataFrame, table: str, date_format: str | None) -> pd.DataFrame:
    if cells.empty:
        raise UserError(f"{table} has no rows under its header. Add interactions to it.")
    frame = cells[["user_id", "item_id"]].copy()
    for role in ("user_id", "item_id"):
        values.refuse(cells[role] == "", cells[role], table, "is empty. Fill in or remove the row.")
    if "rating" in cells:
        frame["rating"] = values.ratings(cells["rating"], table)
    if "timestamp" in cells:
        frame["timestamp"] = values.timestamps(cells["timestamp"], table, date_format)
    if "split" in cells:
        frame["split"] = values.split_labels(cells["split"], table)
    return frame.dropna(axis=1, how="all").reset_index(drop=True)


def load_items(source: SourceOptions) -> pd.DataFrame:
    if not source.items:
        return pd.DataFrame({"item_id": []}, dtype="str")
    path = user_path(source.items)
    return items_from(read_cells(path, ITEMS, source), str(path), path.parent)


def items_from(cells: pd.DataFrame, table: str, folder: Path) -> pd.DataFrame:
    """Relative picture paths start at `folder`."""
    items = cells.drop_duplicates()
    ids = items["item_id"]
    values.refuse(ids == "", ids, table, "is empty. Fill in or remove the row.")
    values.refuse(ids.duplicated(), ids, table, "has a different row above. Keep only one.")
    if "image" in items:
        items["image"] = pd.array([_locate(cell, folder) for cell in items["image"]], "str")
    return items.reset_index(drop=True)


def _locate(image: str, folder: Path) -> str:
    return image if not image or is_url(image) else str(folder / image.replace("\\", "/"))
