"""A shop's events in row numbers, as a fit and a saved model hold them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.moments import clock_span, lots
from pipeline.datasets.shop import times_of
from pipeline.store.savable import Savable

COLUMNS = ["user", "item", "timestamp", "rating", "event", "is_goal", "order_id"]
COLUMNS += ["quantity", "is_return"]
DAY = 86_400
# Of `faded_counts`, as a share of all rows.
HALF_LIFE = 0.05


@dataclass(frozen=True, eq=False)
class Events(Savable, saved_as="Events"):
    table: pd.DataFrame
    """Oldest first. `user` and `item` are places in the catalogue. The other `COLUMNS` are there
    where the log has them, and `timestamp` is in Unix seconds."""
    catalogue: Catalogue
    """It may hold users and items that no event names."""
    guests: pd.DataFrame | None = None
    """`item` and `timestamp` of what nobody in particular bought. It only tells what sells."""

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Events":
        """From a shop's events."""
        user, users = pd.factorize(rows["user_id"], sort=True)
        item, items = pd.factorize(rows["item_id"], sort=True)
        is_guest = user < 0
        table = rows.filter(COLUMNS).assign(user=user, item=item)
        events = cls.in_time_order(table[~is_guest], Catalogue(users, items))
        if not is_guest.any():
            return events
        guests = pd.DataFrame({"item": item[is_guest], "timestamp": times_of(rows)[is_guest]})
        return replace(events, guests=guests.sort_values(["timestamp", "item"], ignore_index=True))

    @classmethod
    def in_time_order(cls, table: pd.DataFrame, catalogue: Catalogue) -> "Events":
        """Rows without a time come first, and keep their order."""
        if "timestamp" in table:
            table = table.astype({"timestamp": float})
            times = table["timestamp"].to_numpy()
            named = table.filter(["timestamp", "event"]).assign(
                user_id=pd.Categorical.from_codes(table["user"], catalogue.users),
                item_id=pd.Categorical.from_codes(table["item"], catalogue.items),
            )
            drawn = np.where(np.isnan(times), 0, lots(named))
            table = table.iloc[np.lexsort((drawn, np.nan_to_num(times, nan=-np.inf)))]
        return cls(table.reset_index(drop=True), catalogue)

    @classmethod
    def of_matrix(cls, matrix: sparse.csr_array, catalogue: Catalogue | None = None) -> "Events":
        """One for each entry, without times."""
        user, item = matrix.tocoo().coords
        table = pd.DataFrame({"user": user, "item": item}, dtype=np.int64)
        return cls(table, catalogue or Catalogue.of_shape(*matrix.shape))

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, column: str) -> bool:
        return column in self.table

    def __getitem__(self, column: str) -> pd.Series:
        return self.table[column]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.catalogue.users), len(self.catalogue.items)

    def rows(self) -> pd.DataFrame:
        """With the user's own ids in place of the numbers."""
        ids = {
            "user_id": self.catalogue.users[self["user"].to_numpy()],
            "item_id": self.catalogue.items[self["item"].to_numpy()],
        }
        others = self.table.drop(columns=["user", "item"])
        return pd.concat([pd.DataFrame(ids, others.index), others], axis=1)

    def where(self, is_kept: pd.Series | np.ndarray) -> "Events":
        return replace(self, table=self.table[is_kept])

    def assign(self, **columns: pd.Series | np.ndarray | float | str) -> "Events":
        return replace(self, table=self.table.assign(**columns))

    def among(self, catalogue: Catalogue) -> "Events":
        """Those whose user and item are both in this catalogue, with its numbers."""
        if catalogue is self.catalogue:
            return self
        user = catalogue.users.get_indexer(self.catalogue.users)[self["user"].to_numpy()]
        known = self.assign(user=user).where(user >= 0)
        return known.with_items(catalogue.items.get_indexer(self.catalogue.items), catalogue)

    def with_items(self, places: np.ndarray, catalogue: Catalogue) -> "Events":
        """Each item goes to its place in that catalogue, and those without one are left out."""

        def moved(table: pd.DataFrame) -> pd.DataFrame:
            item = places[table["item"].to_numpy()]
            return table.assign(item=item)[item >= 0]

        guests = None if self.guests is None else moved(self.guests)
        return Events(moved(self.table), catalogue, guests)

    def compact(self) -> "Events":
        """With a catalogue of only the ids that it names."""
        items = self.named.items
        if self.guests is not None:
            items = items.union(self.catalogue.items[self.guests["item"].unique()])
        return self.among(Catalogue(self.named.users, items))

    def counted(self, catalogue: Catalogue, repeats: bool) -> "Events":
        """Those that a model with this catalogue learns from, and reads as histories."""
        known = self.among(catalogue)
        return known if repeats else known.without_repeats()

    def without_repeats(self) -> "Events":
        """Each user's first success with each item, and all other signs of interest."""
        is_repeat = np.zeros(len(self), bool)
        is_repeat[self.is_goal] = self.goals.pairs.duplicated()
        return self.where(~is_repeat)

    @property
    def is_goal(self) -> np.ndarray:
        """Without kinds, every event is a success."""
        return self["is_goal"].to_numpy(bool) if "is_goal" in self else np.ones(len(self), bool)

    @cached_property
    def goals(self) -> "Events":
        return self.where(self.is_goal) if "is_goal" in self else self

    @cached_property
    def now(self) -> float:
        """The time of the latest event that is no stray."""
        return self._clock_span[1]

    @property
    def span(self) -> float:
        """In seconds, from the earliest event to the latest, strays aside."""
        return self.now - self._clock_span[0]

    @property
    def ages(self) -> np.ndarray:
        """In seconds. A stray that lies ahead is as old as the latest event."""
        return np.maximum(self.now - self["timestamp"].to_numpy(), 0)

    @cached_property
    def _clock_span(self) -> tuple[float, float]:
        return clock_span(self["timestamp"].to_numpy())

    @cached_property
    def pairs(self) -> pd.Index:
        """One number for each event's user and item."""
        return pd.Index(self["user"].to_numpy(np.int64) << 32 | self["item"].to_numpy(np.int64))

    @cached_property
    def named(self) -> Catalogue:
        """The users and the items that have an event."""
        users, items = self.shape
        return Catalogue(
            users=self.catalogue.users[np.bincount(self["user"], minlength=users) > 0],
            items=self.catalogue.items[np.bincount(self["item"], minlength=items) > 0],
        )

    # The views that models read. Each matrix is users x items, with one entry for each pair.

    @cached_property
    def ones(self) -> sparse.csr_array:
        return self._matrix(np.ones(len(self._latest)))

    @cached_property
    def stars(self) -> sparse.csr_array:
        """Each pair's latest rating, or else the mean one. Without ratings, ones."""
        if "rating" not in self:
            return self.ones
        return self._matrix(self._latest["rating"].fillna(self["rating"].mean()).to_numpy())

    @cached_property
    def steps_back(self) -> sparse.csr_array:
        """1 for each user's latest item, 2 for the one before, and so on."""
        return self._matrix(1 + self._latest.groupby("user").cumcount(ascending=False).to_numpy())

    @cached_property
    def counts(self) -> sparse.csr_array:
        ones = np.ones(len(self), np.float32)
        return sparse.csr_array((ones, (self["user"], self["item"])), self.shape)

    @cached_property
    def faded_counts(self) -> np.ndarray:
        """Each item's customers and guests, of whom an earlier one counts for less."""
        rows = pd.concat([self._latest.filter(["item", "timestamp"]), self.guests])
        if "timestamp" not in self:
            return np.bincount(rows["item"], minlength=self.shape[1]).astype(np.float32)
        age = 1 - rows["timestamp"].rank(pct=True, na_option="top").to_numpy(float)
        return np.bincount(rows["item"], 0.5 ** (age / HALF_LIFE), self.shape[1]).astype(np.float32)

    def buyers(self, half_life: float) -> np.ndarray:
        """As `sales`, but a customer counts once for an item, so that no account makes a hit."""
        return replace(self, table=self.goals._latest).sales(half_life)

    def sales(self, half_life: float) -> np.ndarray:
        """Each item's successes, the guests' included. They fade by the clock, in seconds."""
        rows = pd.concat([self.goals.table.filter(["item", "timestamp"]), self.guests])
        if "timestamp" not in self:
            return np.bincount(rows["item"], minlength=self.shape[1]).astype(np.float32)
        times = rows["timestamp"].to_numpy()
        weights = fading(np.maximum(clock_span(times)[1] - times, 0), half_life)
        return np.bincount(rows["item"], weights, self.shape[1]).astype(np.float32)

    @cached_property
    def _latest(self) -> pd.DataFrame:
        return self.table[~self.pairs.duplicated("last")]

    def _matrix(self, values: np.ndarray) -> sparse.csr_array:
        places = self._latest["user"].to_numpy(), self._latest["item"].to_numpy()
        return sparse.csr_array((values.astype(np.float32), places), self.shape)


def fading(age: np.ndarray, half_life: float) -> np.ndarray:
    """A row without a time is too old to count."""
    return np.nan_to_num(0.5 ** (age / half_life))


def without(rows: sparse.csr_array, owned: sparse.csr_array) -> sparse.csr_array:
    """The entries that `owned` lacks. `rows` may have further columns, for unknown items."""
    entries = rows.tocoo()
    own = owned.tocoo()
    keys = [x.row.astype(np.int64) << 32 | x.col for x in (entries, own)]
    is_new = ~np.isin(*keys)
    places = entries.row[is_new], entries.col[is_new]
    return sparse.csr_array((entries.data[is_new], places), rows.shape)
