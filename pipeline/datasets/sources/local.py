"""The user's own tables of interactions and items."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from pipeline.datasets.columns import INTERACTIONS, ITEMS
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading.joining import read_items_alone, read_shop
from pipeline.datasets.reading.tables import is_workbook, read_file, read_text
from pipeline.datasets.shop import Shop
from pipeline.datasets.sources.base import Source
from pipeline.datasets.sources.folders import Tables, locate
from pipeline.store.files import portable


class Local(Source):
    def load(self) -> Shop:
        return load(self.options)


def load(source: SourceOptions) -> Shop:
    tables = locate(source)
    orders = {
        part: read_file(path, INTERACTIONS, source, part)
        for part, path in tables.interactions.items()
    }
    first = next(iter(tables.interactions.values()))
    is_wide = _is_one_table(tables) and not is_workbook(first)
    items = read_file(tables.items, ITEMS, source) if tables.items and not is_wide else None
    if items and _is_one_table(tables) and items.label == orders[None].label:  # One sheet.
        items = None
        is_wide = True
    folder = portable((tables.items or first).parent)
    raw = read_shop(orders, items, source, folder, is_wide)
    del orders
    pa.default_memory_pool().release_unused()  # Or a large file's room stays taken.
    if not tables.users:
        return raw
    users = read_text(tables.users, SourceOptions().table(""), fitness=lambda row: 0)
    return replace(raw, users=users.drop(columns="zip", errors="ignore").astype("str"))


def _is_one_table(tables: Tables) -> bool:
    log = tables.interactions.get(None)
    return bool(log and tables.items and log.resolve() == tables.items.resolve())


def needs_log(source: SourceOptions) -> bool:
    """Whether the items can only be known by reading the interactions."""
    tables = locate(source)
    return _is_one_table(tables) or (not tables.items and None in tables.interactions)


def load_catalogue(source: SourceOptions) -> tuple[pd.DataFrame, str | None]:
    """The items, and the folder where their paths start."""
    if needs_log(source):
        raw = load(source)
        return raw.products, raw.folder
    path = locate(source).items
    return load_items(path, source), portable(path.parent).as_posix() if path else None


def load_items(path: Path | None, source: SourceOptions) -> pd.DataFrame:
    table = read_file(path, ITEMS, source) if path else None
    return read_items_alone(table, source, portable((path or Path()).parent))
