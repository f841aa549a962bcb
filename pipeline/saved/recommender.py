"""A fitted model that speaks in the user's own ids."""

import logging
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.arrays import ArrowStringArray

from pipeline.datasets.ids import canonical_id
from pipeline.datasets.selling import is_on_sale
from pipeline.extractors.given import given_vectors
from pipeline.messages.errors import LargeRemovalError, UserError
from pipeline.models.common.scorers import (
    Embeddings,
    Lists,
)
from pipeline.saved import updating
from pipeline.saved.answering import Answering, Unknown
from pipeline.saved.files import read_fields, write_model
from pipeline.saved.question import Question, Rules, id_texts
from pipeline.saved.reading import read_products, read_tables

log = logging.getLogger(__name__)

Ids = str | int | Iterable[str | int]
_TEXT = pd.StringDtype("pyarrow", np.nan)


@dataclass(frozen=True, repr=False, eq=False)
class Recommender(Answering):
    def __repr__(self) -> str:
        users, items = self.history.shape
        return f"Recommender({self.name}, {users:,} users, {items:,} items)"

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 20,
        *,
        cart: Ids | None = None,
        unknown: Unknown = "error",
        **rules: Any,
    ) -> pd.DataFrame:
        """`user_id, item_id, rank, score, title` for some users, or for all that it knows.

        `cart` holds today's items. The rules are `allow`, `exclude`, `where`, `repeats`,
        `most_per`, `boost` and `offset`.
        """
        question = _question(rules, k=k, cart=cart)
        ids = self.ids["user"] if users is None else np.array(id_texts(users), object)
        rows = np.arange(len(ids)) if users is None else self.places("user", ids, unknown)
        ids = np.where(rows >= 0, self.ids["user"][rows], ids)
        kept = (rows >= 0) | (unknown == "popular")
        today = self.places("item", question.cart, unknown) if question.cart else np.zeros(0, int)
        lists = self.ask_for_rows(rows[kept], question, today[today >= 0])
        return self._frame(lists, question, ids[kept])

    def recommend_for_items(
        self, items: Ids, k: int = 20, *, unknown: Unknown = "error", **rules: Any
    ) -> pd.DataFrame:
        """`item_id, rank, score, title` for a new user who took these items, oldest first."""
        question = _question(rules, k=k, cart=items)
        if not question.cart:
            raise UserError("Name at least one item.")
        reply = self.ask(question, unknown)
        found = self._frame(reply.lists, question)
        return found if reply.history.nnz or unknown == "popular" else found[:0]

    def similar(self, item: str | int, k: int = 20, **rules: Any) -> pd.DataFrame:
        """By cosine where there are embeddings; else by what having the item adds to each score."""
        question = _question(rules, k=k, item=item)
        return self._frame(self.ask(question).lists, question)

    def search(self, text: str, k: int = 20, **rules: Any) -> pd.DataFrame:
        """The items that match the words, by cosine."""
        question = _question(rules, k=k, words=id_texts(text)[0] if isinstance(text, str) else "")
        return self._frame(self.ask(question).lists, question)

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
        table = read_products(self.recipe["reading"], items)
        listed = pd.Index(table["item_id"])
        wanted = listed[is_on_sale(table)]
        for modality, vectors in features.items():
            for ids, _ in given_vectors(vectors, listed, modality):
                wanted = wanted.union(pd.Index(ids, dtype="str").difference(listed))
        if features or len(wanted.difference(self.catalogue.items)):
            self.required_content()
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

        What it has learnt of items stays. Where the tables lack so much that they may be cut off,
        `remove=True` takes them as whole. With `remove=False`, nothing goes for being absent.
        """
        tables = read_tables(self.recipe["reading"], interactions, items, len(self.log))
        if features := _by_modality(features):
            self.required_content()
        try:
            update = updating.with_tables(self, tables, remove, features)
        except LargeRemovalError as error:
            raise UserError(
                f"{error} If it is right, pass remove=True. To only add, pass remove=False."
            ) from None
        for note in update.notes:
            if note.startswith("Warning"):
                warnings.warn(note.removeprefix("Warning: "), stacklevel=2)
        if log.isEnabledFor(logging.INFO):
            log.info(update.as_text())
        return cast(Recommender, update.after)

    def forget(self, users: Ids) -> "Recommender":
        """A model without these users' ids, rows and vectors. Unknown ones are passed over."""
        ids = id_texts(users)
        spellings = pd.Index([*ids, *map(canonical_id, ids)], dtype="str")
        everyone = self.catalogue.users.append([x.catalogue.users for x in self.ledger if x])
        known = spellings.intersection(everyone)
        return updating.without_users(self, known) if len(known) else self

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The users' and the fitted items' vectors, by id. A score is their inner product."""
        if not isinstance(scorer := self.scorer.core, Embeddings):
            raise UserError(f"{self.name} has no embeddings. Trained models have, such as freedom.")
        items = self.catalogue.items[: self.fitted_items]
        rows = self.scorer_rows[self.scorer_rows < len(scorer.users)]
        users = self.catalogue.users[: len(rows)]
        return (
            pd.DataFrame(scorer.users.cpu().numpy()[rows], users.rename("user_id")),
            pd.DataFrame(scorer.items.cpu().numpy(), items.rename("item_id")),
        )

    def save(self, path: str | Path) -> None:
        """Writes one file, whole or not at all."""
        write_model(Path(path), self)

    @classmethod
    def load(cls, path: str | Path) -> "Recommender":
        """Reads a file that `save` or `receval refit` wrote."""
        return cls(**read_fields(Path(path)))

    def _frame(self, lists: Lists, rules: Rules, users: np.ndarray | None = None) -> pd.DataFrame:
        user, place = np.nonzero(lists.items >= 0)
        ids = self.ids["item"][lists.items[user, place]]
        columns = {} if users is None else {"user_id": _texts(users[user])}
        numbers = {
            "rank": (place + 1 + rules.offset).astype(np.int32),
            "score": lists.scores[user, place],
        }
        titles = _texts([self.titles.get(x, "") for x in ids])
        return pd.DataFrame(
            {**columns, "item_id": _texts(ids), **numbers, "title": titles}, copy=False
        )


def _question(rules: Mapping[str, Any], k: int, **asker: Any) -> Question:
    if k < 1:
        raise UserError(f"k must be at least 1, not {k}.")
    if unknown := rules.keys() - Rules.model_fields.keys():
        raise UserError(f"There is no rule {min(unknown)}. Valid: {', '.join(Rules.model_fields)}")
    return Question.parse({**rules, "k": k, **asker})


def _texts(values: Any) -> ArrowStringArray:
    return ArrowStringArray(pa.array(values, pa.large_string()), dtype=_TEXT)


def _by_modality(features: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if features is not None and not isinstance(features, Mapping):
        raise UserError('features must name each modality, as in {"textual": vectors}.')
    return features or {}
