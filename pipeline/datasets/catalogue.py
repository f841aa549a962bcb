"""The map between the user's own ids and the row numbers that exist only in memory."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from pipeline.store.savable import Savable


@dataclass(frozen=True)
class Catalogue(Savable, saved_as="Catalogue"):
    """Ids in ascending order, so that ties in score break the same way on every run."""

    users: pd.Index
    items: pd.Index

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Catalogue":
        return cls(*(pd.Index(rows[x].unique()).sort_values() for x in ("user_id", "item_id")))

    @classmethod
    def of_shape(cls, users: int, items: int) -> "Catalogue":
        """For a matrix whose rows and columns have no ids."""
        return cls(pd.RangeIndex(users), pd.RangeIndex(items))

    def joined(self, other: "Catalogue") -> "Catalogue":
        """Its own ids keep their places, and the other's follow."""
        further = other.without(self)
        return Catalogue(self.users.append(further.users), self.items.append(further.items))

    def without(self, other: "Catalogue") -> "Catalogue":
        return Catalogue(self.users.difference(other.users), self.items.difference(other.items))

    def matrix(self, rows: pd.DataFrame) -> sparse.csr_array:
        """Ones for the rows whose user and item are both known."""
        return self._filled(rows, np.ones(len(rows)), self.items)

    def held_out(self, rows: pd.DataFrame) -> sparse.csr_array:
        """Ratings or NaN. Unknown items get further columns: they are missed, but still count."""
        unknown = pd.Index(rows["item_id"].unique()).difference(self.items)
        ratings = rows["rating"].to_numpy() if "rating" in rows else np.full(len(rows), np.nan)
        return self._filled(rows, ratings, self.items.append(unknown))

    def to_frame(self, items: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        """One list for each user, as `user_id, item_id, rank, score`."""
        user, place = np.nonzero(items >= 0)
        columns = {
            "user_id": self.users[user],
            "item_id": self.items[items[user, place]],
            "rank": (place + 1).astype(np.int32),
            "score": scores[user, place],
        }
        return pd.DataFrame(columns)

    def to_lists(self, frame: pd.DataFrame, length: int) -> np.ndarray:
        """The inverse of `to_frame`, without the scores and without other users' lists."""
        frame = frame[(frame["rank"] <= length) & (self.users.get_indexer(frame["user_id"]) >= 0)]
        lists = np.full((len(self.users), length), -1)
        users = self.users.get_indexer(frame["user_id"])
        lists[users, frame["rank"].to_numpy() - 1] = self.items.get_indexer(frame["item_id"])
        return lists

    def _filled(self, rows: pd.DataFrame, values: np.ndarray, items: pd.Index) -> sparse.csr_array:
        user = self.users.get_indexer(rows["user_id"])
        item = items.get_indexer(rows["item_id"])
        is_last = ~pd.Index(user.astype(np.int64) << 32 | item).duplicated("last")
        known = (user >= 0) & (item >= 0) & is_last
        entries = values[known].astype(np.float32), (user[known], item[known])
        return sparse.csr_array(entries, (len(self.users), len(items)))
