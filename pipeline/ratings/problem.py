"""A dataset as the track sees it, and its splits."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, train_test_split

from pipeline.datasets.repeats import is_repeat
from pipeline.datasets.shop import LISTED, Shop
from pipeline.messages.errors import UserError
from pipeline.ratings import side
from pipeline.ratings.options import RatingOptions
from pipeline.store.files import digest

TEST_SHARE = 0.25
FEWEST_ROWS = 8
_PAIR = ["user_id", "item_id"]


@dataclass(frozen=True)
class Split:
    arrays: dict[str, np.ndarray]
    """The fields of a worker's `Task`."""
    answers: np.ndarray
    """The test ratings, which no algorithm is given."""
    repeats: int
    """Test rows whose user and item also meet in a training row."""

    @cached_property
    def identity(self) -> str:
        named = {**self.arrays, "answers": self.answers}
        return digest({name: [x.shape, digest(x.tobytes())] for name, x in named.items()})

    def task_file(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **self.arrays)
        return file.getvalue()


class Problem:
    def __init__(self, name: str, raw: Shop, options: RatingOptions) -> None:
        self.name = name
        self._options = options
        self.notes: list[str] = []
        self.rows = self._chosen_rows(raw)
        self._users, users = pd.factorize(self.rows["user_id"], sort=True)
        self._items, self._item_ids = pd.factorize(self.rows["item_id"], sort=True)
        if raw.leaks:
            raw = self._without_leaks(raw)
        products = raw.products.drop(columns=LISTED, errors="ignore")
        self._columns = {
            "row": side.encode(self.rows),
            "user": side.encode(_described(raw.users, "user_id", users)),
            "item": side.encode(_described(products, "item_id", self._item_ids)),
        }
        used = [name for columns in self._columns.values() for name in columns]
        self.notes.append(f"Side features: {', '.join(used) or 'none'}.")
        if options.split == "temporal":
            self.notes.append("The latest quarter of the rows is held out.")
        self._ids = {"user": side.id_numbers(users), "item": side.id_numbers(self._item_ids)}

    def splits(self, vectors: Mapping[str, pd.DataFrame]) -> Iterator[Split]:
        """`vectors` holds a table for each modality, indexed by item."""
        shared = {
            f"{who}_side": np.column_stack([ids, *self._columns[who].values()])
            for who, ids in self._ids.items()
        }
        content = [x.reindex(self._item_ids).to_numpy(np.float32) for x in vectors.values()]
        shared["content"] = np.hstack([np.empty((len(self._item_ids), 0), np.float32), *content])
        shared["content_widths"] = np.array([x.shape[1] for x in content], int)
        times = self.rows.get("timestamp", pd.Series(0, self.rows.index)).astype(float)
        by_row = {
            "users": self._users,
            "items": self._items,
            "times": times.fillna(side.MISSING).to_numpy(),
            "row_side": np.hstack([np.empty((len(times), 0)), *self._columns["row"].values()]),
        }
        ratings = self.rows["rating"].to_numpy()
        pairs = self._users << 32 | self._items
        for train, test in self._places():
            arrays = {name: x[np.concatenate([train, test])] for name, x in by_row.items()}
            repeats = int(np.isin(pairs[test], pairs[train]).sum())
            yield Split({**shared, **arrays, "ratings": ratings[train]}, ratings[test], repeats)

    def _places(self) -> list[tuple[np.ndarray, np.ndarray]]:
        places = np.arange(len(self.rows))
        folds = self._options.folds
        seed = self._options.seed
        if self._options.split == "temporal":
            return [self._by_time()]
        if folds == 1:
            return [train_test_split(places, test_size=TEST_SHARE, random_state=seed)]
        return list(KFold(folds, shuffle=True, random_state=seed).split(places))

    def _by_time(self) -> tuple[np.ndarray, np.ndarray]:
        """The latest rows are for test. Those of one moment stay together."""
        times = self.rows.get("timestamp", pd.Series(np.nan, self.rows.index)).astype(float)
        is_test = (times > times.quantile(1 - TEST_SHARE)).to_numpy()
        if times.isna().any() or not is_test.any():
            raise UserError(
                f"ratings.split is temporal, but {self.name} does not have different times on all "
                "its rows. Name their column in dataset.columns, or set ratings.split to random."
            )
        return np.flatnonzero(~is_test), np.flatnonzero(is_test)

    def _chosen_rows(self, raw: Shop) -> pd.DataFrame:
        if "rating" not in raw.customers:
            raise UserError(
                f"{self.name} has no ratings to predict. Name their column in dataset.columns, as "
                "in {rating: my_column}, or set ratings.algorithms to []."
            )
        rows = self._fewer(raw.customers, raw.customers["rating"].isna(), "have no rating")
        if self._options.drop_repeats:
            rows = self._fewer(rows, is_repeat(rows), "repeat a user and an item")
        if self._options.rows == "study":
            rows = self._fewer(rows, rows.duplicated(), "repeat a whole row")
            rows = _as_the_study_joined(rows, has_users=len(raw.users) > 0)
        if len(rows) < (needed := max(FEWEST_ROWS, self._options.folds)):
            raise UserError(
                f"{self.name} has {len(rows)} ratings, and a split needs {needed}. Add some."
            )
        return rows.reset_index(drop=True)

    def _without_leaks(self, raw: Shop) -> Shop:
        said = f"{' and '.join(raw.leaks)} are means that include the test ratings"
        if self._options.rows == "study":
            self.notes.append(
                f"Warning: {said}. They are kept, as in the study, and leak the target."
            )
            return raw
        self.notes.append(
            f"{said}, and would leak the target. Only ratings.rows: study keeps them."
        )
        users, items = (
            x.drop(columns=[*raw.leaks], errors="ignore") for x in (raw.users, raw.products)
        )
        return replace(raw, users=users, products=items)

    def _fewer(self, rows: pd.DataFrame, unwanted: pd.Series, cause: str) -> pd.DataFrame:
        if unwanted.any():
            self.notes.append(f"Left out {unwanted.sum():,} rows that {cause}.")
        return rows[~unwanted]


def _described(table: pd.DataFrame, key: str, ids: pd.Index) -> pd.DataFrame:
    return table.drop_duplicates(key).set_index(key).reindex(ids).reset_index(drop=True)


def _as_the_study_joined(rows: pd.DataFrame, has_users: bool) -> pd.DataFrame:
    """Its split depends on the order in which its joins left the rows."""
    codes, items = pd.factorize(rows["item_id"])
    order = items.astype(float).to_numpy()[codes] if items.str.fullmatch(r"\d+").all() else codes
    rows = rows.iloc[np.argsort(order, kind="stable")]
    if has_users:
        rows = rows.iloc[np.argsort(pd.factorize(rows["user_id"])[0], kind="stable")]
    return rows
