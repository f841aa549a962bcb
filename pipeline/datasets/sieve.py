"""Remove rows step by step, and keep count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from tabulate import tabulate

from pipeline.datasets.dataset import PARTS
from pipeline.errors import UserError


class Counts(TypedDict):
    step: str
    users: int
    items: int
    rows: int


class ItemChange(TypedDict):
    """A line of the account that leads from the items table to the catalogue."""

    step: str
    items: int
    """Negative where items go."""


@dataclass
class Sieve:
    rows: pd.DataFrame
    removed: list[Counts] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    item_changes: list[ItemChange] = field(default_factory=list)
    """It starts with the rows of the items table, and stays empty without one."""

    def keep(self, step: str, mask: pd.Series | np.ndarray, remedy: str = "") -> None:
        before, self.rows = counts(step, self.rows), self.rows[mask]
        if self.rows.empty:
            earlier = ", ".join(f"{x['step']} ({x['rows']:,})" for x in self.removed if x["rows"])
            after_others = f" that were left after removing {earlier}" if earlier else ""
            raise UserError(
                f"The filter '{step}' removed all {before['rows']:,} rows{after_others}. {remedy}"
                + "".join(f"\n{note}" for note in self.notes if note.startswith("Warning"))
            )
        after = counts(step, self.rows)
        self.removed.append(
            Counts(
                step=step,
                users=before["users"] - after["users"],
                items=before["items"] - after["items"],
                rows=before["rows"] - after["rows"],
            )
        )
        self.count_items(step, after["items"] - before["items"])

    def count_items(self, step: str, change: int) -> None:
        if self.item_changes and change:
            self.item_changes.append(ItemChange(step=step, items=change))

    def drop(self, step: str, mask: pd.Series, remedy: str = "") -> None:
        """A step that removes nothing is not listed. `mask` may cover earlier rows too."""
        if (mask := mask.loc[self.rows.index]).any():
            self.keep(step, ~mask, remedy)

    def as_text(self) -> str:
        removed = [
            {**row, "step": f"removed: {row['step']}"} for row in self.removed if row["rows"]
        ]
        lines = from_read_to_left(removed, left=counts("left", self.rows))
        blocks = [tabulate(lines, "keys", intfmt=",")]
        if self.item_changes:
            blocks.append(tabulate(up_to_catalogue(self.item_changes), "keys", intfmt=","))
        if self.notes:
            blocks.append("\n".join(self.notes))
        return "\n\n".join(blocks)


def from_read_to_left(
    removed: Sequence[Mapping[str, Any]], left: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """The steps, between a first line that they are taken from and a last one that remains."""
    read = {key: sum(x[key] for x in [*removed, left]) for key in ("users", "items", "rows")}
    return [{"step": "read", **read}, *map(dict, removed), {**left, "step": "left"}]


def up_to_catalogue(changes: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The changes, and a last line with their sum."""
    if not changes:
        return []
    total = sum(change["items"] for change in changes)
    return [*map(dict, changes), {"step": "catalogue", "items": total}]


def counts(step: str, rows: pd.DataFrame) -> Counts:
    users, items = rows["user_id"].nunique(), rows["item_id"].nunique()
    return Counts(step=step, users=users, items=items, rows=len(rows))


def is_repeat(rows: pd.DataFrame, at_one_moment: bool = False) -> pd.Series:
    """Of a pair's rows the earliest part's stays, then the earliest, then the best rated."""
    pair, rows = ["user_id", "item_id"], rows.assign(place=np.arange(len(rows)))
    pair += ["timestamp"] * (at_one_moment and "timestamp" in rows)
    keys = {"split": True, "timestamp": True, "rating": False, "place": True}
    keys = {key: ascending for key, ascending in keys.items() if key in rows}
    repeated = rows[rows.duplicated(pair, keep=False)]
    if "split" in keys:
        repeated = repeated.assign(split=pd.Index(PARTS).get_indexer(repeated["split"]))
    ordered = repeated.sort_values(list(keys), ascending=list(keys.values()))
    return rows["place"].isin(ordered.loc[ordered.duplicated(pair), "place"])
