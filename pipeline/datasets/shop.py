"""What the tables say: one table of events, and one of products."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.datasets.accounts import LARGE_SHARE, Account, counts
from pipeline.datasets.selling import ON_SALE, is_on_sale
from pipeline.datasets.values import is_among

# The products' column for the role `listed`, in ISO 8601. No plain name has an underscore.
LISTED = "listed_at"
# A screened shop has no rows for returns. This column says when each purchase had all come back.
RETURNED_AT = "returned_at"
_FOR_UNDOING = ["is_undone", "is_return", "quantity"]


@dataclass(frozen=True, eq=False)
class Shop:
    events: pd.DataFrame
    """`user_id`, `item_id` and, where known, `rating`, `timestamp`, `split`, `order_id`, and
    `event` with `is_goal`. A guest's row has no `user_id`. `is_undone` marks the rows that were
    cancelled or never paid, and the returns, which `is_return` tells apart. Returns undo purchases
    by `quantity`."""
    products: pd.DataFrame
    """`item_id` and any text columns, such as `title`, `description` and `image`; "" if absent."""
    users: pd.DataFrame = field(default_factory=lambda: pd.DataFrame({"user_id": []}, dtype="str"))
    """`user_id` and any text columns, for the few sources that describe their users."""
    folder: str | None = None
    """Where the products' paths start. Without one, they can name addresses but no files."""
    account: Account = field(default_factory=Account)
    leaks: tuple[str, ...] = ()
    """Columns of the users or the products that are computed from the ratings."""
    is_one_table: bool = False
    """Whether the products come from the log's own lines, and so do not say what is on sale."""
    numbers_items: bool = False
    """Whether row n of a bare matrix is the item n, whatever the order of the products."""
    is_screened: bool = False
    """Whether the filters that judge each row and each product by itself have been applied."""
    is_cored: bool = False
    """Whether the k-core has been taken. Holding rows out afterwards does not take it again."""
    fixed_items: pd.Index | None = None
    """A benchmark's catalogue, all of which every model ranks."""

    def as_of(self, moment: float) -> "Shop":
        """What the tables would have said just before this time, in Unix seconds."""
        events = self.events[~(times_of(self.events) >= moment)]
        if RETURNED_AT in events:
            events[RETURNED_AT] = events[RETURNED_AT].where(events[RETURNED_AT] < moment)
        earlier = replace(self, events=events)
        is_known = is_among(self.products["item_id"], earlier.events["item_id"])
        if not self.is_one_table:
            is_known |= ~(self._listed >= moment)
        return replace(earlier, products=self.products[is_known])

    def keeping(
        self, step: str, mask: pd.Series | np.ndarray, remedy: str = "", large: float = LARGE_SHARE
    ) -> "Shop":
        """With only these events, and a line in the account for the others."""
        if mask.all():
            return replace(self, account=self.account.with_idle_step(step))
        kept = replace(self, events=self.events[mask])
        before = counts(step, self.customers)
        after = counts(step, kept.customers)
        return replace(kept, account=self.account.with_step(before, after, remedy, large))

    def with_validation(self, rows: pd.DataFrame) -> "Shop":
        """Its own events are for training, and these further ones for validation."""
        parts = [self.events.assign(split="train"), rows.assign(split="validation")]
        return replace(self, events=joined(parts))

    def without_products(self, ids: pd.Series) -> "Shop":
        return replace(self, products=self.products[~is_among(self.products["item_id"], ids)])

    def bare(self) -> "Shop":
        """Once it is screened, a fit needs no more of a product than when it was on sale."""
        products = self.products.filter(["item_id", LISTED])
        products[ON_SALE] = np.where(is_on_sale(self.products), "yes", "no")
        return replace(self, products=products.astype("str"), account=Account(), folder=None)

    @cached_property
    def standing(self) -> pd.DataFrame:
        """The events that were not undone."""
        rows = self.events.drop(columns=_FOR_UNDOING, errors="ignore")
        return rows[~self.events["is_undone"]] if "is_undone" in self.events else rows

    @cached_property
    def customers(self) -> pd.DataFrame:
        return customers_rows(self.events)

    @cached_property
    def items(self) -> pd.Index:
        """All that either table names, in ascending order."""
        ids = pd.concat([self.standing["item_id"].drop_duplicates(), self.products["item_id"]])
        return pd.Index(ids.unique(), dtype="str").sort_values()

    @property
    def says_what_is_on_sale(self) -> bool:
        return len(self.products) > 0 and not self.is_one_table

    @cached_property
    def off_sale(self) -> pd.Index:
        """The items that no list may hold."""
        if self.fixed_items is not None:
            return self.items[:0]
        ids = pd.Index(self.products["item_id"])
        is_sold = is_on_sale(self.products).to_numpy()
        if self.says_what_is_on_sale:
            return self.items.difference(ids[is_sold])
        return ids[~is_sold].sort_values()

    def item_order(self) -> pd.Index:
        """Whose row is which in a bare matrix: as in the table of products, or by numeric id."""
        if self.says_what_is_on_sale and not self.numbers_items:
            return pd.Index(self.products["item_id"])
        ids = self.items.to_series()
        largest = ids.astype(int).max() if ids.str.fullmatch(r"0|[1-9][0-9]{0,8}").all() else -1
        # Numbers far beyond the count of items are ids that only look like row numbers.
        count = largest + 1 if largest < 100 * len(ids) else 0
        return pd.RangeIndex(count, name="item_id").astype("str")

    @property
    def _listed(self) -> np.ndarray:
        """In Unix seconds, and NaN where it is unknown."""
        cells = self.products.get(LISTED, pd.Series("", self.products.index))
        return (cells.to_numpy("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Several tables' events, of which only some may have undone rows."""
    events = pd.concat(parts, ignore_index=True)
    for flag in events.columns.intersection(["is_undone", "is_return"]):
        events[flag] = events[flag].eq(True)
    return events


def times_of(rows: pd.DataFrame) -> np.ndarray:
    """In Unix seconds, and NaN for a row without one."""
    if "timestamp" not in rows:
        return np.full(len(rows), np.nan)
    return rows["timestamp"].to_numpy(float, na_value=np.nan)


def customers_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the guests' rows, and without those that were undone."""
    is_own = rows["user_id"].notna() & ~rows.get("is_undone", np.False_)
    rows = rows.drop(columns=_FOR_UNDOING, errors="ignore")
    return rows if is_own.all() else rows[is_own]


def is_success(rows: pd.DataFrame) -> pd.Series:
    """Whether a row can be scored: it is a customer's, and of a kind that is a goal."""
    return rows["user_id"].notna() & rows.get("is_goal", True)


def successes(rows: pd.DataFrame) -> pd.DataFrame:
    is_scored = is_success(rows)
    return rows if is_scored.all() else rows[is_scored]
