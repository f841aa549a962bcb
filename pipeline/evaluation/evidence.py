"""Where each model's lists put each held-out row: all that a comparison needs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from pipeline.datasets.catalogue import Catalogue
from pipeline.evaluation.significance import Scores
from pipeline.messages.errors import UserError
from pipeline.store.tables import read_metadata, read_table, write_table
from pipeline.training.metrics import HeldOut

_PAIR = ["user_id", "item_id"]


@dataclass(frozen=True)
class Ranks:
    rows: pd.DataFrame
    """`user_id, item_id, rating`, in the order of the ids, after any `window`."""
    ranks: Mapping[str, np.ndarray]
    """By model: seeds x rows. A rank starts at 1, and is 0 where the list lacks the item."""
    seeded: Sequence[str]
    """The models that depend on the seed."""

    @classmethod
    def of(
        cls, rows: pd.DataFrame, lists: Mapping[str, Sequence[pd.DataFrame]], seeded: Sequence[str]
    ) -> "Ranks":
        """`lists` holds each seed's `user_id, item_id, rank`, of which only the hits are needed."""
        keys = [*rows.columns.intersection(["window"]), *_PAIR]
        rows = rows.reindex(columns=[*keys, "rating"]).drop_duplicates(keys, keep="last")
        rows = rows.sort_values(keys, ignore_index=True)

        def found(frame: pd.DataFrame) -> np.ndarray:
            return rows.merge(frame, "left", keys)["rank"].fillna(0).to_numpy(np.int16)

        return cls(rows, {name: np.stack([*map(found, x)]) for name, x in lists.items()}, seeded)

    @classmethod
    def joined(cls, parts: Sequence["Ranks"]) -> "Ranks":
        """Of other models on the same rows."""
        ranks = {name: x for part in parts for name, x in part.ranks.items()}
        return cls(parts[0].rows, ranks, [name for part in parts for name in part.seeded])

    @cached_property
    def _windows(self) -> list[tuple[np.ndarray, HeldOut]]:
        """Each one's rows. Users and items have the same numbers in all."""
        catalogue = Catalogue.of(self.rows)
        windows = self.rows.get("window", pd.Series(1, self.rows.index)).to_numpy()
        masks = [windows == number for number in np.unique(windows)]
        return [(own, HeldOut(catalogue.held_out(self.rows[own]))) for own in masks]

    def scores(self, model: str, metric: str) -> Scores:
        """The mean over the windows."""
        ranks = self.ranks[model]
        each = [
            Scores.of(x, ranks[:, own], metric, model in self.seeded) for own, x in self._windows
        ]
        return Scores.mean_of(each)

    def per_user(self, model: str, metrics: Sequence[str], repeat: int = 0) -> pd.DataFrame:
        """One seed's, in percent, under `user_id` and any `window`."""
        keys = [self.rows[key] for key in ("window", "user_id") if key in self.rows]
        parts = {key: self.scores(model, key) for key in metrics}
        frame = pd.DataFrame({key: x.parts[repeat] / x.shares for key, x in parts.items()})
        return frame.groupby(keys, sort=False).mean()

    def write(self, path: Path) -> None:
        columns = {f"{name} {n}": x for name, own in self.ranks.items() for n, x in enumerate(own)}
        seeds = {name: len(own) for name, own in self.ranks.items()}
        frame = self.rows.join(pd.DataFrame(columns))
        write_table(path, frame, "ranks", seeds=seeds, seeded=list(self.seeded))

    @classmethod
    def read(cls, path: Path) -> "Ranks":
        frame = read_table(path)
        details = read_metadata(path)
        ranks = {
            name: frame[[f"{name} {n}" for n in range(count)]].to_numpy().T
            for name, count in json.loads(details["seeds"]).items()
        }
        return cls(frame.filter(["window", *_PAIR, "rating"]), ranks, json.loads(details["seeded"]))


@dataclass(frozen=True)
class Evidence:
    """One run's. It holds no timings, so the same seed gives the same files."""

    test: Ranks
    metrics: list[str]
    """Those that the run asked for, and that its lists are long enough for."""
    split: str
    """A digest of the three parts' rows, and of the users who count."""
    dataset: str
    extractors: str
    metric: str
    """The one that validation maximised."""
    seeded: list[str]
    blind: list[str]
    """The models that cannot score the items that this split holds out."""
    smaller: Sequence[str] = ()
    """The options that have ranks here besides the listed models."""

    @property
    def models(self) -> list[str]:
        return [name for name in self.test.ranks if name not in self.smaller]

    def scores(self, model: str, metric: str) -> Scores:
        if model not in self.test.ranks:
            raise UserError(f"A run has no model {model}. It has: {', '.join(self.test.ranks)}")
        if metric not in self.metrics:
            raise UserError(f"A run has no per-user {metric}. It has: {', '.join(self.metrics)}")
        return self.test.scores(model, metric)

    def write_per_user(self, path: Path, seeds: Sequence[int]) -> None:
        """It also carries what is known of the run."""
        frames = [
            self.test.per_user(model, self.metrics, repeat)
            .reset_index()
            .assign(model=model, seed=seed)
            for model in self.models
            for repeat, seed in enumerate(seeds[: len(self.test.ranks[model])])
        ]
        table = pd.concat(frames).set_index(["model", "seed"]).reset_index()
        run = {key: value for key, value in vars(self).items() if key not in ("test", "metrics")}
        write_table(path, table, "per-user metrics", run=run)

    @classmethod
    def read(cls, per_user: Path, test: Ranks) -> "Evidence":
        metrics = [name for name in pq.read_schema(per_user).names if "@" in name]
        return cls(test, metrics, **json.loads(read_metadata(per_user)["run"]))
