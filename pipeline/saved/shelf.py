"""What a saved model knows of the table of products: titles, columns, and what is on sale."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from pipeline.datasets.options import is_url
from pipeline.datasets.preparing.describing import titles_of
from pipeline.datasets.selling import ON_SALE, is_on_sale
from pipeline.datasets.shop import LISTED
from pipeline.store.files import item_file
from pipeline.store.savable import Savable

# Longer cells are descriptions, by which nobody filters.
LONGEST_CELL = 200
# So much of one is kept to be shown.
LONGEST_DESCRIPTION = 1000


def no_ids() -> pd.Index:
    return pd.Index([], dtype="str")


@dataclass(frozen=True, eq=False)
class Shelf(Savable, saved_as="Shelf"):
    table: pd.DataFrame = field(default_factory=lambda: pd.DataFrame({"item_id": no_ids()}))
    """`item_id`, `title`, `description` and short columns, as text. Picture paths are absolute."""
    withdrawn: pd.Index = field(default_factory=no_ids)
    """They leave every list, and still count in histories."""

    @property
    def ids(self) -> pd.Index:
        return pd.Index(self.table["item_id"])

    @cached_property
    def filter_columns(self) -> list[str]:
        return self.table.columns.difference(["item_id", "title", "description"]).tolist()

    def column(self, name: str) -> dict[str, str]:
        """By item, the cells that are filled."""
        if name not in self.table:
            return {}
        filled = self.table[self.table[name] != ""]
        return dict(zip(filled["item_id"].tolist(), filled[name].tolist(), strict=True))

    def described(self, items: pd.DataFrame, strip_html: bool = True) -> "Shelf":
        """With these items' cells in place of what it had of them."""
        if items.empty:
            return self
        new = _short_columns(items, strip_html).set_index("item_id")
        table = new.combine_first(self.table.set_index("item_id")).astype("str").fillna("")
        return replace(self, table=table.reset_index())

    def on_sale_as_in(self, items: pd.DataFrame) -> "Shelf":
        """Drafts and archived products among these go, and the others come back."""
        ids = pd.Index(items["item_id"])
        withdrawn = self.withdrawn.difference(ids).union(ids[~is_on_sale(items)])
        return replace(self, withdrawn=withdrawn)

    def withdrawing(self, ids: pd.Index) -> "Shelf":
        return replace(self, withdrawn=self.withdrawn.union(ids))

    def moved(self, origin: str, folder: Path) -> "Shelf":
        """After its file went from one folder to another. Pictures that went along are found."""
        if "image" not in self.table or Path(origin) == folder:
            return self
        places: dict[str, str] = {}

        def located(picture: str) -> str:
            if not picture or is_url(picture):
                return picture
            parent, name = os.path.split(picture)
            if parent not in places:
                beside = os.path.normpath(folder / _relative(parent, origin))
                places[parent] = beside if Path(beside).is_dir() else parent
            return f"{places[parent]}{os.sep}{name}"

        return replace(self, table=self.table.assign(image=self.table["image"].map(located)))


def _relative(path: str, start: str) -> str:
    is_on_same_drive = Path(path).anchor == Path(start).anchor
    return os.path.relpath(path, start) if is_on_same_drive else path


def _short_columns(items: pd.DataFrame, strip_html: bool) -> pd.DataFrame:
    roles = ["item_id", "title", "description", "image", LISTED, ON_SALE]
    others = items.drop(columns=roles, errors="ignore")
    short = [name for name, cells in others.items() if cells.str.len().mean() <= LONGEST_CELL]
    table = items[["item_id", *short]]
    if "title" in items:
        table["title"] = titles_of(items, strip_html)
    if "description" in items:
        table["description"] = items["description"].str[:LONGEST_DESCRIPTION]
    if "image" in items:
        table["image"] = items["image"].map(_absolute)
    return table


def _absolute(picture: str) -> str:
    """So that a server finds it from any folder."""
    if not picture or is_url(picture):
        return picture
    return str(item_file(picture).absolute())
