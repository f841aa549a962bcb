"""The user's own tables of interactions and items."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from pipeline.datasets.options import SourceOptions
from pipeline.datasets.raw import RawData
from pipeline.datasets.reading import movielens
from pipeline.datasets.reading.columns import INTERACTIONS, ITEMS, Layout
from pipeline.datasets.reading.records import file_type
from pipeline.datasets.reading.rows import interactions_from, items_from
from pipeline.datasets.reading.tables import read_cells
from pipeline.datasets.sources.base import Source
from pipeline.datasets.sources.folders import locate
from pipeline.store.files import portable


class Local(Source):
    def load(self) -> RawData:
        return load(self.options)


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
    items, folder = load_catalogue(source)
    raw = RawData(pd.concat(parts, ignore_index=True), items, folder=folder)
    return replace(raw, users=movielens.read_headerless(tables.users)) if tables.users else raw


def _cells(
    path: Path, layout: Layout, source: SourceOptions, header: list[str] | None = None
) -> pd.DataFrame:
    if path.name in movielens.HEADERLESS and path.is_file() and not header:
        return movielens.read_headerless(path)
    return read_cells(path, layout, source, header)


def load_catalogue(source: SourceOptions) -> tuple[pd.DataFrame, str | None]:
    """The items, and the folder where their paths start."""
    path = locate(source).items
    return load_items(path, source), portable(path.parent).as_posix() if path else None


def load_items(path: Path | None, source: SourceOptions) -> pd.DataFrame:
    if not path:
        return pd.DataFrame({"item_id": []}, dtype="str")
    return items_from(_cells(path, ITEMS, source), str(path), portable(path.parent))
