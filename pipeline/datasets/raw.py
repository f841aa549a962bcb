"""What every source yields."""

from dataclasses import dataclass, field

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


@dataclass(frozen=True)
class RawData:
    interactions: pd.DataFrame
    """`user_id`, `item_id` and, where known, `rating`, `timestamp` and `split`; in file order."""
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
    """Like `interactions` without `user_id`: what was bought by nobody in particular."""
    undone: pd.DataFrame | None = None
    """Like `interactions`: the rows that were left out as cancelled or returned."""

    def item_order(self) -> pd.DataFrame:
        """Whose row is which in a bare matrix: as in the items table, or else by numeric id."""
        if len(self.items):
            return self.items[["item_id"]]
        ids = self.interactions["item_id"].drop_duplicates()
        largest = ids.astype(int).max() if ids.str.fullmatch(r"0|[1-9][0-9]{0,8}").all() else -1
        # Numbers far beyond the count of items are ids that only look like row numbers.
        count = largest + 1 if largest < 100 * len(ids) else 0
        return pd.DataFrame({"item_id": range(count)}).astype("str")
