"""One run's test metrics for every model, seed and user: all that a comparison needs."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline.errors import UserError
from pipeline.evaluation.significance import Scores
from pipeline.store.tables import read_metadata, read_table, write_table

KEYS = ["model", "seed", "user_id"]


@dataclass(frozen=True)
class Evidence:
    """It holds no timings, so the same seed gives the same file and DVC finds it again."""

    rows: pd.DataFrame
    """KEYS and the metrics in percent, in the order of KEYS."""
    split: str
    """A digest of the three parts' rows, and of the users who count."""
    dataset: str
    extractors: str
    metric: str
    """The one that validation maximised."""
    seeded: list[str]
    """The models that depend on the seed."""
    blind: list[str]
    """The models that cannot score the items that this split holds out."""

    @property
    def models(self) -> list[str]:
        return self.rows["model"].unique().tolist()

    def scores(self, model: str, metric: str) -> Scores:
        if metric in KEYS or metric not in self.rows:
            stored = ", ".join(self.rows.columns.drop(KEYS))
            raise UserError(f"A run has no per-user {metric}. It has: {stored}")
        own = self.rows[self.rows["model"] == model]
        values = own[metric].to_numpy().reshape(own["seed"].nunique(), -1)
        return Scores(values, model in self.seeded)

    def write(self, path: Path) -> None:
        run = {key: value for key, value in vars(self).items() if key != "rows"}
        write_table(path, self.rows, "per-user metrics", run=run)

    @classmethod
    def read(cls, path: Path) -> "Evidence":
        return cls(read_table(path), **json.loads(read_metadata(path)["run"]))
