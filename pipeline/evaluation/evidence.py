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
from pipeline.errors import UserError
from pipeline.evaluation.metrics import HeldOut
from pipeline.evaluation.significance import Scores
from pipeline.store.tables import read_metadata, read_table, write_table

_PAIR = ["user_id", "item_id"]


@dataclass(frozen=True)
class Ranks:
    rows: pd.DataFrame
    """`user_id, item_id, rating`, in the order of the ids."""
    ranks: Mapping[str, np.ndarray]
    """By model: seeds x rows. A rank starts at 1, and is 0 where the list lacks the item."""
    seeded: Sequence[str]
    """The models that depend on the seed."""

    @classmethod
    def of(
        cls, rows: pd.DataFrame, lists: Mapping[str, Sequence[pd.DataFrame]], seeded: Sequence[str]
    ) -> "Ranks":
        """`lists` holds each seed's `user_id, item_id, rank`, of which only the hits are needed."""
        rows = rows.reindex(columns=[*_PAIR, "rating"]).sort_values(_PAIR, ignore_index=True)

        def found(frame: pd.DataFrame) -> np.ndarray:
            return rows.merge(frame, "left", _PAIR)["rank"].fillna(0).to_numpy(np.int16)

        return cls(rows, {name: np.stack([*map(found, x)]) for name, x in lists.items()}, seeded)

    @classmethod
    def joined(cls, parts: Sequence["Ranks"]) -> "Ranks":
        """Of other models on the same rows."""
        ranks = {name: x for part in parts for name, x in part.ranks.items()}
        return cls(parts[0].rows, ranks, [name for part in parts for name in part.seeded])

    @cached_property
    def held_out(self) -> HeldOut:
        return HeldOut(Catalogue.of(self.rows).held_out(self.rows))

    def scores(self, model: str, metric: str) -> Scores:
        return Scores.of(self.held_out, self.ranks[model], metric, model in self.seeded)

    def per_user(self, model: str, metric: str) -> np.ndarray:
        """seeds x users, in percent."""
        scores, count = self.scores(model, metric), len(self.held_out.users)
        return np.stack([count * np.bincount(scores.users, x) for x in scores.parts])

    def write(self, path: Path) -> None:
        columns = {f"{name} {n}": x for name, own in self.ranks.items() for n, x in enumerate(own)}
        seeds = {name: len(own) for name, own in self.ranks.items()}
        frame = self.rows.join(pd.DataFrame(columns))
        write_table(path, frame, "ranks", seeds=seeds, seeded=list(self.seeded))

    @classmethod
    def read(cls, path: Path) -> "Ranks":
        frame, details = read_table(path), read_metadata(path)
        ranks = {
            name: frame[[f"{name} {n}" for n in range(count)]].to_numpy().T
            for name, count in json.loads(details["seeds"]).items()
        }
        return cls(frame[[*_PAIR, "rating"]], ranks, json.loads(details["seeded"]))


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

    @property
    def models(self) -> list[str]:
        return list(self.test.ranks)

    def scores(self, model: str, metric: str) -> Scores:
        if model not in self.models:
            raise UserError(f"A run has no model {model}. It has: {', '.join(self.models)}")
        if metric not in self.metrics:
            raise UserError(f"A run has no per-user {metric}. It has: {', '.join(self.metrics)}")
        return self.test.scores(model, metric)

    def write_per_user(self, path: Path, seeds: Sequence[int]) -> None:
        """It also carries what is known of the run."""
        users, frames = self.test.rows["user_id"].unique(), []
        for model in self.models:
            values = {key: self.test.per_user(model, key) for key in self.metrics}
            for place, seed in enumerate(seeds[: len(self.test.ranks[model])]):
                own = {key: x[place] for key, x in values.items()}
                frames.append(pd.DataFrame({"model": model, "seed": seed, "user_id": users, **own}))
        run = {key: value for key, value in vars(self).items() if key not in ("test", "metrics")}
        write_table(path, pd.concat(frames), "per-user metrics", run=run)

    @classmethod
    def read(cls, per_user: Path, test: Ranks) -> "Evidence":
        metrics = [name for name in pq.read_schema(per_user).names if "@" in name]
        return cls(test, metrics, **json.loads(read_metadata(per_user)["run"]))
