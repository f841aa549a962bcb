"""The user's own tables of interactions and items."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from pipeline.datasets.columns import INTERACTIONS, ITEMS
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.raw import RawData
from pipeline.datasets.reading import movielens
from pipeline.datasets.reading.shop import read_items_alone, read_shop
from pipeline.datasets.reading.tables import read_file
from pipeline.datasets.sources.base import Source
from pipeline.datasets.sources.folders import locate
from pipeline.errors import UserError
from pipeline.store.files import portable

_ELLIOT = ["user_id", "item_id", "rating", "timestamp"]


class Local(Source):
    def load(self) -> RawData:
        return load(self.options)


def load(source: SourceOptions) -> RawData:
    tables = locate(source)
    orders = {
        part: read_file(path, INTERACTIONS, source, _ELLIOT if part else None)
        for part, path in tables.interactions.items()
    }
    if not tables.items and (unused := source.table(ITEMS.prefix).columns.keys() - {"item_id"}):
        raise UserError(f"A column is set for {min(unused)}, but dataset.items names no table.")
    items = read_file(tables.items, ITEMS, source) if tables.items else None
    raw = read_shop(orders, items, source, portable((tables.items or Path()).parent))
    return replace(raw, users=movielens.read_headerless(tables.users)) if tables.users else raw


def load_catalogue(source: SourceOptions) -> tuple[pd.DataFrame, str | None]:
    """The items, and the folder where their paths start."""
    path = locate(source).items
    return load_items(path, source), portable(path.parent).as_posix() if path else None


def load_items(path: Path | None, source: SourceOptions) -> pd.DataFrame:
    table = read_file(path, ITEMS, source) if path else None
    return read_items_alone(table, source, portable((path or Path()).parent))
