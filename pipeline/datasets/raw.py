"""What every source yields."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pipeline.datasets.sieve import Counts


@dataclass
class Account:
    """How the files were read."""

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
    """Those that dataset.exclude_items took out of the items table."""
    unused: list[str] = field(default_factory=list)
    """Columns that look useful. Their examples may name customers, so no report shows them."""
    settled: dict[str, Any] = field(default_factory=dict)
    """The fields of `Settled`."""


@dataclass(frozen=True)
class RawData:
    interactions: pd.DataFrame
    """`user_id`, `item_id` and, where known, `rating`, `timestamp`, `split`, `order_id`, and
    `event` with `is_goal`; in file order."""
    items: pd.DataFrame
    """`item_id` and any text columns, such as `title`, `description` and `image`; "" if absent."""
    users: pd.DataFrame = field(default_factory=lambda: pd.DataFrame({"user_id": []}, dtype="str"))
    """`user_id` and any text columns, for the few sources that describe their users."""
    folder: str | None = None
    """Where the items' paths start. Without one, they can name addresses but no files."""
    account: Account = field(default_factory=Account)
    leaks: tuple[str, ...] = ()
    """Columns of the users or the items that are computed from the ratings."""
    guests: pd.DataFrame | None = None
    """`item_id` and, where known, `timestamp` and `order_id`: what nobody in particular bought."""
    undone: pd.DataFrame | None = None
    """Like `interactions`: the rows that were left out as cancelled, returned or unpaid."""
    items_from_orders: bool = False
    """Whether the items come from the log's own lines, and so do not say what is on sale."""

    @property
    def says_what_is_on_sale(self) -> bool:
        return len(self.items) > 0 and not self.items_from_orders

    def item_order(self) -> pd.DataFrame:
        """Whose row is which in a bare matrix: as in the items table, or else by numeric id."""
        if self.says_what_is_on_sale:
            return self.items[["item_id"]]
        ids = self.interactions["item_id"].drop_duplicates()
        largest = ids.astype(int).max() if ids.str.fullmatch(r"0|[1-9][0-9]{0,8}").all() else -1
        # Numbers far beyond the count of items are ids that only look like row numbers.
        count = largest + 1 if largest < 100 * len(ids) else 0
        return pd.DataFrame({"item_id": range(count)}).astype("str")
