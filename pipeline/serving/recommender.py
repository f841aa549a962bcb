"""A fitted model that speaks in the user's own ids."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from torch import Tensor

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.reading.ids import canonical_id
from pipeline.datasets.reading.records import as_text
from pipeline.errors import UserError
from pipeline.kernels.ranking import top_k
from pipeline.kernels.rows import normalize
from pipeline.models import MODELS
from pipeline.models.common.data import in_order
from pipeline.models.common.scorers import (
    NEW_USER,
    Embeddings,
    Lists,
    SameForAll,
    Scorer,
    ones_like,
)
from pipeline.store.arrays import load_tree, save_tree

Ids = str | int | Iterable[str | int]


@dataclass(frozen=True, repr=False)
class Recommender:
    name: str
    settings: dict[str, Any]
    """As fitted, with all that tuning or blending chose."""
    epochs: int
    """How many it was trained for; 0 for a model without a training loop."""
    scorer: Scorer
    catalogue: Catalogue
    history: sparse.csr_array
    """The rows that it was fitted on."""
    seen: sparse.csr_array
    """What a user is never recommended."""
    titles: Mapping[str, str] = field(default_factory=dict)
    unlisted: Tensor | None = None
    """True for items that no known user's list holds: under `cold_items`, those already seen."""
    popular: Tensor | None = None
    """The scores for a user without history."""
    repeats: bool = False

    def __repr__(self) -> str:
        users, items = self.history.shape
        return f"Recommender({self.name}, {users:,} users, {items:,} items)"

    def recommend(self, users: Ids | None = None, k: int = 20) -> pd.DataFrame:
        """`user_id, item_id, rank, score, title` for known users, or for all of them."""
        known = self.catalogue.users
        rows = np.arange(len(known)) if users is None else self._positions(known, users, "user")
        lists = self.rank(rows, self._length(k))
        return self._frame(known[rows], lists.items, lists.scores)

    def rank(self, rows: np.ndarray, k: int) -> Lists:
        """By row number in the catalogue."""
        history, seen = self.history[rows], self.seen[rows]
        is_new = np.diff(history.indptr) == 0
        if self.popular is None or not is_new.any():
            return self.scorer.rank(rows, history, seen, k, self.unlisted)
        lists = Lists(np.empty((len(rows), k), int), np.empty((len(rows), k), np.float32))
        for own, scorer in ((is_new, SameForAll(self.popular)), (~is_new, self.scorer)):
            found = scorer.rank(rows[own], history[own], seen[own], k, self.unlisted)
            lists.items[own], lists.scores[own] = found.items, found.scores
        return lists

    def with_users(self, users: pd.Index) -> "Recommender":
        """Those of them that it does not know join without a history."""
        known = self.catalogue.users
        catalogue = Catalogue(known.append(users.difference(known)), self.catalogue.items)
        shape = len(catalogue.users), len(catalogue.items)
        history, seen = (_grown(x, shape) for x in (self.history, self.seen))
        return replace(self, catalogue=catalogue, history=history, seen=seen)

    def recommend_for_items(self, items: Ids, k: int = 20) -> pd.DataFrame:
        """`item_id, rank, score, title` for a new user who has these items."""
        history = self._basket(items)
        lists = self.scorer.rank(np.array([NEW_USER]), history, history, self._length(k))
        return self._frame(pd.Index([""]), lists.items, lists.scores).drop(columns="user_id")

    def similar(self, item: str | int, k: int = 20) -> pd.DataFrame:
        """By cosine where there are embeddings; else by what having the item adds to each score."""
        alone, user = self._basket(item), np.array([NEW_USER])
        if isinstance(self.scorer, Embeddings):
            unit = normalize(self.scorer.items)
            scores = unit[alone.indices] @ unit.T
        else:
            scores = self.scorer.personal_scores(user, alone)
        items, best = (x.cpu().numpy() for x in top_k(scores, self._length(k), alone))
        if not (best > 0).any():
            raise UserError(f"{self.name} knows no item that is similar to {item!r}.")
        items[best <= 0] = -1
        return self._frame(pd.Index([""]), items, best).drop(columns="user_id")

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The users' and the items' vectors, indexed by id. A score is their inner product."""
        if not isinstance(self.scorer, Embeddings):
            raise UserError(f"{self.name} has no embeddings. Trained models have, such as freedom.")
        return (
            pd.DataFrame(self.scorer.users.cpu().numpy(), self.catalogue.users.rename("user_id")),
            pd.DataFrame(self.scorer.items.cpu().numpy(), self.catalogue.items.rename("item_id")),
        )

    def save(self, path: str | Path) -> None:
        ids = {"users": self.catalogue.users.tolist(), "items": self.catalogue.items.tolist()}
        parts = vars(self) | {"catalogue": ids, "titles": dict(self.titles)}
        save_tree(Path(path), "model", parts, Scorer)

    @classmethod
    def load(cls, path: str | Path) -> "Recommender":
        parts = load_tree(Path(path), "model", Scorer, _import_registered)
        ids = (pd.Index(parts["catalogue"][side], dtype="str") for side in ("users", "items"))
        return cls(**parts | {"catalogue": Catalogue(*ids)})

    def _length(self, k: int) -> int:
        if k < 1:
            raise UserError(f"k must be at least 1, not {k}.")
        return min(k, len(self.catalogue.items))

    def _positions(self, known: pd.Index, given: Ids, side: str) -> np.ndarray:
        texts = map(as_text, given if pd.api.types.is_list_like(given) else [given])  # type: ignore[arg-type]
        ids = [x if x in known else canonical_id(x) for x in texts]
        if not ids:
            raise UserError(f"Name at least one {side}.")
        positions = known.get_indexer(pd.Index(ids, dtype="str"))
        if unknown := [repr(x) for x, position in zip(ids, positions, strict=True) if position < 0]:
            advice = " For a new user, give their items instead." if side == "user" else ""
            raise UserError(
                f"{self.name} knows no {side} {', '.join(unknown[:5])}. Its ids look like "
                f"{known[0]!r}, and those that a filter removed are unknown.{advice}"
            )
        return positions

    def _basket(self, items: Ids) -> sparse.csr_array:
        columns = self._positions(self.catalogue.items, items, "item")
        ordered = in_order(0 * columns, columns, (1, len(self.catalogue.items)))
        return ordered if self.scorer.reads_order else ones_like(ordered)

    def _frame(self, users: pd.Index, items: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        frame = Catalogue(users, self.catalogue.items).to_frame(items, scores)
        return frame.assign(title=frame["item_id"].map(dict(self.titles)).astype("str").fillna(""))


def _grown(matrix: sparse.csr_array, shape: tuple[int, int]) -> sparse.csr_array:
    starts = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), "edge")
    return sparse.csr_array((matrix.data, matrix.indices, starts), shape)


def _import_registered(parts: dict[str, Any]) -> None:
    """Only what the project or an installed package offers as a model, and never an address."""
    if parts["name"] in MODELS.entries():
        MODELS.classes(parts["name"])
