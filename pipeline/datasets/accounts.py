"""How the tables were read, and how many users, items and rows each step removed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

import pandas as pd

from pipeline.messages.errors import UserError

LARGE_SHARE = 0.2
NO_USER = "rows without a user"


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
class Account:
    roles: list[dict[str, str]] = field(default_factory=list)
    """Each with its table, its column, examples and its use."""
    removed: list[Counts] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    removed_items: list[str] = field(default_factory=list)
    """The items that only removed rows name."""
    unnamed_item_rows: int = 0
    merged_item_rows: int = 0
    """Like the unnamed ones, these rows of the items table gave no item of their own."""
    excluded_items: list[str] = field(default_factory=list)
    """Those that were taken out of the items table, because they are barred."""
    barred_items: list[str] = field(default_factory=list)
    """Fees, and the ids in dataset.exclude_items, whether or not these tables have them."""
    unused: list[str] = field(default_factory=list)
    """Columns that look useful. Their examples may name customers, so no report shows them."""
    settled: dict[str, Any] = field(default_factory=dict)
    """The fields of `Settled`."""

    def with_idle_step(self, step: str) -> "Account":
        return replace(self, removed=[*self.removed, Counts(step=step, users=0, items=0, rows=0)])

    def with_step(self, before: Counts, after: Counts, remedy: str, large: float) -> "Account":
        """A step with a remedy warns if it loses a `large` share of the rows."""
        step = before["step"]
        if not after["rows"]:
            earlier = {x["step"]: x["rows"] for x in self.removed if x["rows"]}
            raise nothing_left(step, before["rows"], earlier, remedy, self.notes)
        lost = Counts(
            step=step,
            users=before["users"] - after["users"],
            items=before["items"] - after["items"],
            rows=before["rows"] - after["rows"],
        )
        warnings = large_loss(step, lost["rows"], before["rows"], remedy, large) if remedy else []
        return replace(self, removed=[*self.removed, lost], notes=[*self.notes, *warnings])


def is_guests_step(step: str) -> bool:
    """Its rows are set aside, and still tell what sells."""
    return step == NO_USER or step.startswith("guests")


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
