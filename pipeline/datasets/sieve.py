"""Remove rows step by step, and keep count."""

from dataclasses import dataclass, field
from typing import TypedDict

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


@dataclass
class Sieve:
    rows: pd.DataFrame
    removed: list[Counts] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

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

    def drop(self, step: str, mask: pd.Series, remedy: str = "") -> None:
        """A step that removes nothing is not listed. `mask` may cover earlier rows too."""
        if (mask := mask.loc[self.rows.index]).any():
            self.keep(step, ~mask, remedy)

    def as_text(self) -> str:
        removed = [
            {**row, "step": f"removed: {row['step']}"} for row in self.removed if row["rows"]
        ]
        left = counts("left", self.rows)
        read = pd.DataFrame([*self.removed, left]).sum(numeric_only=True).to_dict()
        table = tabulate([{"step": "read", **read}, *removed, left], "keys", intfmt=",")
        return "\n".join([table, *self.notes])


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
