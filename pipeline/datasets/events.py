"""The log, in the one form that a dataset, a fit and a saved model hold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from pipeline.datasets.catalogue import Catalogue
from pipeline.store.savable import Savable

COLUMNS = ["user", "item", "timestamp", "rating", "event", "is_goal", "order_id"]
# Of `faded_counts`, as a share of all rows.
HALF_LIFE = 0.05


@dataclass(frozen=True, eq=False)
class Events(Savable):
    table: pd.DataFrame
    """Oldest first. `user` and `item` are places in the catalogue. The other `COLUMNS` are there
    where the log has them, and `timestamp` is in Unix seconds."""
    catalogue: Catalogue
    """It may hold users and items that no event names."""

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Events":
        """From rows with `user_id` and `item_id`. Those of one moment keep their order."""
        user, users = pd.factorize(rows["user_id"], sort=True)
        item, items = pd.factorize(rows["item_id"], sort=True)
        table = rows.drop(columns=["user_id", "item_id"]).assign(user=user, item=item)
        return cls.in_time_order(table, Catalogue(users, items))

    @classmethod
    def in_time_order(cls, table: pd.DataFrame, catalogue: Catalogue) -> "Events":
        if "timestamp" in table:
            table = table.astype({"timestamp": float})
            table = table.sort_values("timestamp", kind="stable", na_position="first")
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

    def unlabelled(self) -> "Events":
        """Without the labels of a split. Ratings count only if every row has one."""
        table = self.table.filter(COLUMNS)
        if "rating" in table and table["rating"].isna().any():
            table = table.drop(columns="rating")
        return replace(self, table=table)

    def among(self, catalogue: Catalogue) -> "Events":
        """Those whose user and item are both in this catalogue, with its numbers."""
        if catalogue is self.catalogue:
            return self
        user = catalogue.users.get_indexer(self.catalogue.users)[self["user"].to_numpy()]
        item = catalogue.items.get_indexer(self.catalogue.items)[self["item"].to_numpy()]
        return Events(self.table.assign(user=user, item=item)[(user >= 0) & (item >= 0)], catalogue)

    def without_repeats(self) -> "Events":
        """Each user's first event with each item."""
        return self.where(~self.pairs.duplicated())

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
        """Each item's rows, of which an older one counts for less. Without times, its users."""
        items = self.shape[1]
        if "timestamp" not in self:
            return np.bincount(self._latest["item"], minlength=items).astype(np.float32)
        age = 1 - self["timestamp"].rank(pct=True, na_option="top").to_numpy(float)
        return np.bincount(self["item"], 0.5 ** (age / HALF_LIFE), items).astype(np.float32)

    @cached_property
    def _latest(self) -> pd.DataFrame:
        return self.table[~self.pairs.duplicated("last")]

    def _matrix(self, values: np.ndarray) -> sparse.csr_array:
        places = self._latest["user"].to_numpy(), self._latest["item"].to_numpy()
        return sparse.csr_array((values.astype(np.float32), places), self.shape)
