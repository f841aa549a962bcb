"""Remove rows step by step, and keep count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from tabulate import tabulate

from pipeline.datasets.dataset import PARTS
from pipeline.messages.errors import UserError

LARGE_SHARE = 0.2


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

    def keep(
        self, step: str, mask: pd.Series | np.ndarray, remedy: str = "", large: float = LARGE_SHARE
    ) -> None:
        """A step with a remedy warns if it loses a `large` share of the rows."""
        if len(self.rows) and mask.all():
            self.removed.append(Counts(step=step, users=0, items=0, rows=0))
            return
        before = counts(step, self.rows)
        self.rows = self.rows[mask]
        if self.rows.empty:
            earlier = {x["step"]: x["rows"] for x in self.removed if x["rows"]}
            raise nothing_left(step, before["rows"], earlier, remedy, self.notes)
        after = counts(step, self.rows)
        if remedy:
            lost = before["rows"] - after["rows"]
            self.notes += large_loss(step, lost, before["rows"], remedy, large)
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


def nothing_left(
    step: str, rows: int, earlier: Mapping[str, int], remedy: str, notes: Sequence[str]
) -> UserError:
    others = ", ".join(f"{name} ({count:,})" for name, count in earlier.items())
    after_others = f" that were left after removing {others}" if others else ""
    return UserError(
        f"The filter '{step}' removed all {rows:,} rows{after_others}. {remedy}"
        + "".join(f"\n{note}" for note in notes if note.startswith("Warning"))
    )


def large_loss(
    step: str, lost: int, rows: int, remedy: str, large: float = LARGE_SHARE
) -> list[str]:
    """A warning, if one is due."""
    if lost < large * rows:
        return []
    return [f"Warning: the step '{step}' removed {lost:,} of {rows:,} rows. {remedy}"]


def goal_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """In a log without kinds of event, every row is a success."""
    return rows[rows["is_goal"]] if "is_goal" in rows else rows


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
    """Of a pair's rows the earliest part's stays, then the earliest, then the best rated.

    A row that is no success repeats only one of its own kind and moment.
    """
    keys = {"split": True, "timestamp": True, "rating": False}
    keys = {key: ascending for key, ascending in keys.items() if key in rows}
    # Few rows share their pair, so only those are looked at further.
    places = np.flatnonzero(_is_shared(_groups([rows["user_id"], rows["item_id"]])))
    repeated = rows.iloc[places].set_axis(places)
    groups = _groups(_identity(repeated, at_one_moment))
    repeated = repeated[list(keys)].assign(group=groups)[_is_shared(groups)]
    if "split" in keys:
        repeated["split"] = pd.Index(PARTS).get_indexer(repeated["split"])
    if keys:
        repeated = repeated.sort_values(list(keys), ascending=list(keys.values()), kind="stable")
    found = np.zeros(len(rows), bool)
    found[repeated.index[repeated["group"].duplicated()]] = True
    return pd.Series(found, rows.index)


def _identity(rows: pd.DataFrame, at_one_moment: bool) -> list[pd.Series]:
    """The columns in which rows agree if they repeat each other."""
    columns = [rows["user_id"], rows["item_id"]]
    if "is_goal" in rows:
        # Rows from a table without kinds are successes.
        is_context = rows["is_goal"].eq(False)
        columns.append(rows["event"].where(is_context) if "event" in rows else is_context)
        if "timestamp" in rows and not at_one_moment:
            columns.append(rows["timestamp"].where(is_context))
    if "timestamp" in rows and at_one_moment:
        columns.append(rows["timestamp"])
    return columns


def _groups(columns: list[pd.Series]) -> np.ndarray:
    """A number that rows share if they agree in these columns."""
    groups = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column)
        if groups.max(initial=0) >= 2**62 // (len(distinct) + 1):
            groups = pd.factorize(groups)[0]
        groups *= len(distinct) + 1
        groups += codes + 1
    return groups


def _is_shared(groups: np.ndarray) -> np.ndarray:
    ordered = np.sort(groups)
    return pd.Series(groups, copy=False).isin(ordered[1:][ordered[1:] == ordered[:-1]]).to_numpy()
