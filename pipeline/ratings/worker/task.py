"""What an algorithm is given. The test ratings are not among it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Task:
    """Rows come with the training rows first."""

    users: np.ndarray
    items: np.ndarray
    """Each row's place in `user_side` and in `item_side`."""
    ratings: np.ndarray
    """Of the training rows."""
    times: np.ndarray
    row_side: np.ndarray
    user_side: np.ndarray
    item_side: np.ndarray
    """The first column of both is the id as a number."""
    content: np.ndarray
    content_widths: np.ndarray
    """Each item's vectors side by side, one for each modality. NaN where it has none."""
    seed: int
    budget_seconds: float

    @classmethod
    def read(cls, path: Path, seed: int, budget_seconds: float) -> Task:
        with np.load(path, allow_pickle=False) as arrays:
            return cls(**arrays, seed=seed, budget_seconds=budget_seconds)

    @property
    def train(self) -> slice:
        return slice(len(self.ratings))

    @property
    def test(self) -> slice:
        return slice(len(self.ratings), None)

    @property
    def cores(self) -> int:
        return int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)

    def table(self, rows: slice) -> np.ndarray:
        """Ids, time and side features, as learners without a notion of users see them."""
        sides = self.item_side[self.items[rows]], self.user_side[self.users[rows]]
        return np.column_stack([*sides, self.times[rows], self.row_side[rows]])

    def frame(self, rows: slice) -> pd.DataFrame:
        """The same, and for the training rows their `rating`."""
        frame = pd.DataFrame(self.table(rows)).add_prefix("x")
        return frame.assign(rating=self.ratings) if rows == self.train else frame

    def pairs(self, rows: slice) -> pd.DataFrame:
        """What recommender libraries see."""
        frame = pd.DataFrame({"user_id": self.users[rows], "item_id": self.items[rows]})
        return frame.assign(rating=self.ratings) if rows == self.train else frame
