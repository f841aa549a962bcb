"""A fitted model that speaks in the user's own ids."""

import logging
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from pandas.arrays import ArrowStringArray
from scipy import sparse
from torch import Tensor

from pipeline.datasets.ids import canonical_id
from pipeline.datasets.selling import is_on_sale
from pipeline.errors import LargeRemovalError, UnknownIdError, UserError
from pipeline.extractors.given import given_vectors
from pipeline.kernels.ranking import top_k
from pipeline.kernels.rows import normalize
from pipeline.models.common.scorers import (
    NEW_USER,
    Embeddings,
    Lists,
    SameForAll,
    ones_like,
    rows_of,
)
from pipeline.saved import updating
from pipeline.saved.content import ItemContent
from pipeline.saved.files import read_fields, write_model
from pipeline.saved.filters import Shelves, id_texts
from pipeline.saved.reading import read_products, read_tables
from pipeline.saved.state import ModelState

log = logging.getLogger(__name__)

Ids = str | int | Iterable[str | int]
Where = Mapping[str, Any]
_TEXT = pd.StringDtype("pyarrow", np.nan)
Unknown = Literal["error", "popular", "skip"]


_REMOVALS: dict[bool | None, updating.Removal] = {
    None: "if repeated",
    True: "always",
    False: "never",
}


@dataclass(frozen=True, repr=False, eq=False)
class Recommender(ModelState):
    def __repr__(self) -> str:
        users, items = self.history.shape
        return f"Recommender({self.name}, {users:,} users, {items:,} items)"

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 20,
        *,
        allow: Ids | None = None,
        exclude: Ids | None = None,
        where: Where | None = None,
        unknown: Unknown = "error",
        repeats: bool | None = None,
    ) -> pd.DataFrame:
        """`user_id, item_id, rank, score, title` for some users, or for all that it knows.

        `repeats` says whether a user's own items may be listed. By default, as it was fitted.
        """
        ids = self.ids["user"] if users is None else np.array(id_texts(users), object)
        rows = np.arange(len(ids)) if users is None else self.places("user", ids, unknown)
        ids = np.where(rows >= 0, self.ids["user"][rows], ids)
        kept = (rows >= 0) | (unknown == "popular")
        lists = self.rank(
            rows[kept], self._length(k), self.excluded(allow, exclude, where), repeats
        )
        return self._frame(lists, ids[kept])

    def recommend_for_items(
        self,
        items: Ids,
        k: int = 20,
        *,
        allow: Ids | None = None,
        exclude: Ids | None = None,
        where: Where | None = None,
        unknown: Unknown = "error",
    ) -> pd.DataFrame:
        """`item_id, rank, score, title` for a new user who took these items, oldest first."""
        basket = self.basket(self.places("item", id_texts(items), unknown))
        found = self._frame(self.rank_basket(basket, k, self.excluded(allow, exclude, where)))
        return found if basket.nnz or unknown == "popular" else found[:0]

    def similar(self, item: str | int, k: int = 20, **filters: Any) -> pd.DataFrame:
        """By cosine where there are embeddings; else by what having the item adds to each score."""
        alone = self.basket(self.places("item", id_texts(item)))
        found = self._best(self._likeness(alone), k, alone, filters)
        if found.empty and not any(filters.values()):
            raise UserError(f"{self.name} knows no item that is similar to {item!r}.")
        return found

    def search(self, text: str, k: int = 20, **filters: Any) -> pd.DataFrame:
        """The items that match the words, by cosine. The filters are those of `recommend`."""
        content = self._required_content()
        if not content.searched:
            raise UserError(
                f"{self.name} has no encoder that reads words. Fit it with a text encoder, or with "
                "a picture encoder that has a text tower, such as siglip."
            )
        if not isinstance(text, str) or not text.strip():
            raise UserError("Give some words to search for.")
        cosines = content.cosines(id_texts(text)[0], self.catalogue.items)
        is_text = content.encoders[next(iter(content.searched))].request["kind"] == "text"
        # Between two towers, even a good match may have a cosine below 0.
        return self._best(cosines, k, None, filters, floor=0 if is_text else -1)

    def explain(self, user: str | int, item: str | int) -> pd.DataFrame:
        """The user's items, with their parts of this item's score: `exact`, or by `similarity`."""
        rows = self.places("user", id_texts(user))
        return self.reasons(self.history[rows], self.places("item", id_texts(item))[0], rows[0])

    def add_items(
        self, items: Any = None, features: Mapping[str, Any] | None = None
    ) -> "Recommender":
        """A model that can list these items too. Known ones get the new cells and content."""
        features = _by_modality(features)
        if items is None and not features:
            raise UserError("Give add_items a table of items, their features, or both.")
        table = read_products(self.reading, items)
        listed = pd.Index(table["item_id"])
        wanted = listed[is_on_sale(table)]
        for modality, vectors in features.items():
            for ids, _ in given_vectors(vectors, listed, modality):
                wanted = wanted.union(pd.Index(ids, dtype="str").difference(listed))
        if features or len(wanted.difference(self.catalogue.items)):
            self._required_content()
        update = updating.with_products(self, table, wanted, str(Path.cwd()), features)
        if len(lacking := update.lacking):
            said = f"{len(lacking):,} new items, such as {lacking[0]!r}, have no vector"
            if len(update.after.catalogue.items) == len(self.catalogue.items):
                raise UserError(f"{said}, nor input for an encoder of the model's. Give features.")
            warnings.warn(f"{said}, and were left out.", stacklevel=2)
        return cast(Recommender, update.after)

    def update(
        self,
        interactions: Any,
        items: Any = None,
        features: Mapping[str, Any] | None = None,
        *,
        remove: bool | None = None,
    ) -> "Recommender":
        """A model that agrees with these orders, and with `items` as all that is on sale.

        What it has learnt of items stays. `remove=True` allows a large removal, and with
        `remove=False` it only adds.
        """
        tables = read_tables(self.reading, interactions, items)
        if features := _by_modality(features):
            self._required_content()
        try:
            update = updating.with_tables(self, tables, _REMOVALS[remove], features)
        except LargeRemovalError as error:
            raise UserError(
                f"{error} If it is right, pass remove=True. To only add, pass remove=False."
            ) from None
        unknown = update.lacking.difference(self.log.catalogue.items)
        if len(unknown) and items is None and not features:
            raise UserError(
                f"The rows name {len(unknown):,} items that {self.name} does not know, such as "
                f"{unknown[0]!r}. Give them to add_items first, or leave their rows out."
            )
        if len(unknown):
            said = f"{len(unknown):,} new items, such as {unknown[0]!r}, have no vector"
            warnings.warn(f"{said}, and were left out.", stacklevel=2)
        if log.isEnabledFor(logging.INFO):
            log.info(update.as_text())
        return cast(Recommender, update.after)

    def forget(self, users: Ids) -> "Recommender":
        """A model without these users' ids, rows and vectors. Unknown ones are passed over."""
        ids = id_texts(users)
        spellings = pd.Index([*ids, *map(canonical_id, ids)], dtype="str")
        known = spellings.intersection(self.catalogue.joined(self.log.catalogue).users)
        return updating.without_users(self, known) if len(known) else self

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The users' and the items' vectors, indexed by id. A score is their inner product."""
        if not isinstance(scorer := self.scorer, Embeddings):
            raise UserError(
                f"{self.name} has no embeddings. Trained models have, such as freedom, until items "
                "are added."
            )
        rows = self.scorer_rows[self.scorer_rows < len(scorer.users)]
        users = self.catalogue.users[: len(rows)]
        return (
            pd.DataFrame(scorer.users.cpu().numpy()[rows], users.rename("user_id")),
            pd.DataFrame(scorer.items.cpu().numpy(), self.catalogue.items.rename("item_id")),
        )

    def save(self, path: str | Path) -> None:
        """Writes one file, whole or not at all."""
        write_model(Path(path), self)

    @classmethod
    def load(cls, path: str | Path) -> "Recommender":
        """Reads a file that `save` or `receval refit` wrote."""
        return cls(**read_fields(Path(path)))

    # What follows speaks in row numbers, for the pipeline and the server.

    @cached_property
    def shelves(self) -> Shelves:
        return Shelves(self.catalogue.items, self.shelf)

    @cached_property
    def _withdrawn(self) -> Tensor | None:
        if not len(self.shelf.withdrawn):
            return None
        return torch.tensor(self.catalogue.items.isin(self.shelf.withdrawn))

    def places(self, side: str, ids: Iterable[str], unknown: Unknown = "error") -> np.ndarray:
        """Of users or items, with -1 for an unknown one."""
        if unknown not in get_args(Unknown):
            raise UserError(f"unknown must be one of {', '.join(get_args(Unknown))}.")
        known, ids = self._places[side], list(ids)
        if not ids:
            raise UserError(f"Name at least one {side}.")
        places = np.array([known[x] if x in known else known.get(canonical_id(x), -1) for x in ids])
        if unknown == "error" and (places < 0).any():
            names = ", ".join(repr(ids[n]) for n in np.flatnonzero(places < 0)[:5])
            advice = " For a new user, give their items instead." if side == "user" else ""
            raise UnknownIdError(
                f"{self.name} knows no {side} {names}. Its ids look like {self.ids[side][0]!r}, "
                f"and those that a filter removed are unknown.{advice}"
            )
        return places

    def excluded(
        self, allow: Any = None, exclude: Any = None, where: Where | None = None
    ) -> Tensor | None:
        if allow is None and exclude is None and not where:
            return self._withdrawn
        excluded = torch.from_numpy(self.shelves.excluded(allow, exclude, where))
        return excluded if self._withdrawn is None else excluded | self._withdrawn

    def rank(
        self, rows: np.ndarray, k: int, excluded: Tensor | None = None, repeats: bool | None = None
    ) -> Lists:
        """A row of -1 is a user whom it does not know."""
        hidden = self.hidden(repeats)
        if self.unlisted is not None:
            excluded = self.unlisted if excluded is None else excluded | self.unlisted
        sizes = self.history.indptr[rows + 1] - self.history.indptr[rows]
        is_new = (rows < 0) | ((sizes == 0) & (self.popular is not None))
        if not is_new.any():
            return self.scorer.rank(
                self.scorer_rows[rows],
                rows_of(self.history, rows),
                rows_of(hidden, rows),
                k,
                excluded,
            )
        lists = Lists(np.empty((len(rows), k), int), np.empty((len(rows), k), np.float32))
        for own, scorer in ((is_new, SameForAll(self.popularity)), (~is_new, self.scorer)):
            some = rows[own]
            seen = sparse.csr_array(sparse.diags_array(1.0 * (some >= 0)) @ ones_like(hidden[some]))
            found = scorer.rank(self.scorer_rows[some], self.history[some], seen, k, excluded)
            lists.items[own], lists.scores[own] = found.items, found.scores
        return lists

    def basket(self, items: np.ndarray) -> sparse.csr_array:
        """The history of someone who took these, oldest first."""
        latest = np.array([*dict.fromkeys(items[items >= 0][::-1].tolist())], int)
        steps = 1 + self.scorer.reads_order * latest.argsort().astype(np.float32)
        return sparse.csr_array(
            (steps, np.sort(latest), [0, len(latest)]), (1, self.history.shape[1])
        )

    def rank_basket(self, basket: sparse.csr_array, k: int, excluded: Tensor | None) -> Lists:
        scorer = self.scorer if basket.nnz else SameForAll(self.popularity)
        return scorer.rank(np.array([NEW_USER]), basket, basket, self._length(k), excluded)

    def reasons(self, history: sparse.csr_array, item: int, row: int = NEW_USER) -> pd.DataFrame:
        """`item_id, title, share, score, kind`. The shares add up to 1."""
        user = self.scorer_rows[row] if row >= 0 else NEW_USER
        exact = self.scorer.reasons(user, history, item) if history.nnz else torch.zeros(0)
        if (parts := exact) is None:
            parts = self._likeness(self.basket(np.array([item])))[0, history.indices].clamp(min=0)
        order = np.argsort(-(scores := parts.cpu().numpy()), kind="stable")
        ids = self.ids["item"][history.indices[order]]
        columns = {"item_id": ids, "title": [self.titles.get(x, "") for x in ids]}
        shares = {"share": scores[order] / (scores.sum() or 1), "score": scores[order]}
        return pd.DataFrame(columns | shares).assign(
            kind="similarity" if exact is None else "exact"
        )

    @cached_property
    def ids(self) -> dict[str, np.ndarray]:
        return {
            "user": self.catalogue.users.to_numpy(object),
            "item": self.catalogue.items.to_numpy(object),
        }

    @cached_property
    def _places(self) -> dict[str, dict[str, int]]:
        return {side: {x: n for n, x in enumerate(ids)} for side, ids in self.ids.items()}

    def _required_content(self) -> ItemContent:
        if self.content is None:
            raise UserError(
                f"This {self.name} keeps no item features: it was fitted without any, or saved by "
                "an earlier release. Fit it again with features, or run: dvc repro && receval refit"
            )
        return self.content

    def _likeness(self, alone: sparse.csr_array) -> Tensor:
        if isinstance(self.scorer, Embeddings):
            unit = normalize(self.scorer.items)
            return (unit[alone.indices] @ unit.T).cpu()
        return self.scorer.personal_scores(np.array([NEW_USER]), alone).cpu()

    def _best(
        self,
        scores: Tensor,
        k: int,
        masked: sparse.csr_array | None,
        filters: dict[str, Any],
        floor: float = 0,
    ) -> pd.DataFrame:
        items, best = top_k(scores, self._length(k), masked, self.excluded(**filters))
        return self._frame(Lists(items.masked_fill(best <= floor, -1).numpy(), best.numpy()))

    def _length(self, k: int) -> int:
        if k < 1:
            raise UserError(f"k must be at least 1, not {k}.")
        return min(k, len(self.catalogue.items))

    def _frame(self, lists: Lists, users: np.ndarray | None = None) -> pd.DataFrame:
        user, place = np.nonzero(lists.items >= 0)
        ids = self.ids["item"][lists.items[user, place]]
        columns = {} if users is None else {"user_id": _texts(users[user])}
        numbers = {"rank": (place + 1).astype(np.int32), "score": lists.scores[user, place]}
        titles = _texts([self.titles.get(x, "") for x in ids])
        return pd.DataFrame(
            {**columns, "item_id": _texts(ids), **numbers, "title": titles}, copy=False
        )


def _texts(values: Any) -> ArrowStringArray:
    return ArrowStringArray(pa.array(values, pa.large_string()), dtype=_TEXT)


def _by_modality(features: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if features is not None and not isinstance(features, Mapping):
        raise UserError('features must name each modality, as in {"textual": vectors}.')
    return features or {}
