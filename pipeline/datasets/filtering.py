"""Filters over interactions, each of which records what it removed."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pandas as pd
from tabulate import tabulate

from pipeline.datasets.columns import plain_name
from pipeline.datasets.options import FilterOptions
from pipeline.datasets.raw import RawData
from pipeline.errors import UserError

_NAN_SUBSTRINGS = "nan|Nan|NaN|naN|n/a|N/A"
KEEP_ITEMS = "Check that both tables use the same item ids, or set dataset.missing to impute."


class Counts(TypedDict):
    step: str
    users: int
    items: int
    rows: int


@dataclass
class Sieve:
    rows: pd.DataFrame
    removed: list[Counts] = field(default_factory=list)

    def keep(self, step: str, mask: pd.Series | np.ndarray, remedy: str = "") -> None:
        before, self.rows = counts(step, self.rows), self.rows[mask]
        if self.rows.empty:
            raise UserError(f"The filter '{step}' removed all {before['rows']:,} rows. {remedy}")
        after = counts(step, self.rows)
        self.removed.append(
            Counts(
                step=step,
                users=before["users"] - after["users"],
                items=before["items"] - after["items"],
                rows=before["rows"] - after["rows"],
            )
        )

    def keep_items(self, step: str, ids: pd.Series | list[str], remedy: str = KEEP_ITEMS) -> None:
        self.keep(step, self.rows["item_id"].isin(ids), remedy)

    def keep_core(self, k: int) -> None:
        if k > 1:
            remedy = f"Set dataset.min_interactions below {k}; 0 turns the filter off."
            self.keep(f"{k}-core", core_mask(self.rows, k), remedy)

    def as_text(self) -> str:
        removed = [{**row, "step": f"removed: {row['step']}"} for row in self.removed]
        return tabulate([*removed, counts("left", self.rows)], "keys", intfmt=",")


def counts(step: str, rows: pd.DataFrame) -> Counts:
    users, items = rows["user_id"].nunique(), rows["item_id"].nunique()
    return Counts(step=step, users=users, items=items, rows=len(rows))


def core_mask(rows: pd.DataFrame, k: int) -> np.ndarray:
    """The largest set of rows in which every user and every item has at least k."""
    users, items = pd.factorize(rows["user_id"])[0], pd.factorize(rows["item_id"])[0]
    kept = np.ones(len(rows), bool)
    while True:
        enough = (np.bincount(users, kept)[users] >= k) & (np.bincount(items, kept)[items] >= k)
        if enough[kept].all():
            return kept
        kept &= enough


def prepare(raw: RawData, options: FilterOptions) -> tuple[Sieve, pd.DataFrame]:
    """The filtered interactions, and `item_id, title, text, image` for their items."""
    items = describe_items(raw.items, options.text_fields)
    sieve = Sieve(raw.interactions)
    sieve.keep("repeated user-item pairs", ~sieve.rows.duplicated(["user_id", "item_id"]))
    for column in ("text", "image"):
        present = items[column] != ""
        if options.missing == "drop" and present.any():
            sieve.keep_items(f"items without {column}", items.loc[present, "item_id"])
    if options.drop_nan_substrings:
        urls = items["image"].where(items["image"].str.contains("://"), "")
        hit = items.loc[(items["text"] + " " + urls).str.contains(_NAN_SUBSTRINGS), "item_id"]
        remedy = "Set dataset.drop_nan_substrings to false."
        sieve.keep("'nan' in text or address", ~sieve.rows["item_id"].isin(hit), remedy)
    sieve.keep_core(options.min_interactions)
    ids = pd.Index(sieve.rows["item_id"].unique(), name="item_id").sort_values()
    return sieve, items.set_index("item_id").reindex(ids, fill_value="").reset_index()


def describe_items(items: pd.DataFrame, text_fields: list[str] | None) -> pd.DataFrame:
    """`item_id, title, text, image`, with "" for what an item lacks."""
    described = items.reindex(columns=["item_id", "title", "description", "image"])
    described = described.astype("str").fillna("")
    if text_fields is None:
        text = described["description" if (described["description"] != "").any() else "title"]
    else:
        names = [plain_name(name) for name in text_fields]
        if unknown := [name for name in names if name not in items]:
            valid = ", ".join(items.columns.difference(["item_id", "image"])) or "none"
            raise UserError(f"dataset.text_fields: the items have no {unknown[0]}. Valid: {valid}")
        joined = [" ".join(filter(None, row)) for row in items[names].itertuples(index=False)]
        text = pd.Series(joined, items.index, dtype="str")
    return described.assign(text=text.str.strip())[["item_id", "title", "text", "image"]]
