"""A model's lists for a question, in row numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.ids import canonical_id
from pipeline.kernels.rows import normalize
from pipeline.messages.errors import UnknownIdError, UserError
from pipeline.models.common.scorers import (
    NEW_USER,
    Embeddings,
    Lists,
    Ranker,
    SameForAll,
    ones_like,
    ranker_of,
    rows_of,
)
from pipeline.saved.arranging import Arrangement, Cap, Quota
from pipeline.saved.content import ItemContent
from pipeline.saved.filters import Finder
from pipeline.saved.question import Question, Rules
from pipeline.saved.state import ModelState

Unknown = Literal["error", "popular", "skip"]
# Of an embedding model's scores, however long the customer's history is.
LEAST_CART_SHARE = 0.25


class Reply(NamedTuple):
    lists: Lists
    source: str
    """personal, popular, similar or search."""
    history: sparse.csr_array
    row: int = NEW_USER


class _Asker(NamedTuple):
    ranker: Ranker
    source: str
    history: sparse.csr_array
    row: int = NEW_USER


@dataclass(frozen=True, repr=False, eq=False)
class Answering(ModelState):
    def ask(self, question: Question, unknown: Unknown = "popular") -> Reply:
        """One list. By default an unknown user has no history, and unknown items leave a cart."""
        if question.item is not None:
            asker = self._for_item(question.item)
        elif question.words is not None:
            asker = self._for_words(question.words)
        else:
            users = [] if question.user is None else [question.user]
            row = self.places("user", users, unknown)[0] if users else NEW_USER
            cart = (
                self.places("item", question.cart, unknown) if question.cart else np.zeros(0, int)
            )
            asker = self._for_customer(row, cart[cart >= 0], question)
        lists = self._arranged(asker.ranker, question, self.excluded(question))
        if question.item is not None and lists.items[0, 0] < 0 and not question.narrows:
            raise UserError(f"{self.name} knows no item that is similar to {question.item!r}.")
        return Reply(lists, asker.source, asker.history, asker.row)

    def ask_for_rows(self, rows: np.ndarray, question: Question, cart: np.ndarray) -> Lists:
        """The same for many users. Without a cart, a cap or a boost they are ranked together."""
        excluded = self.excluded(question)
        k = min(question.k, len(self.catalogue.items))
        if len(rows) and (len(cart) or question.most_per or question.boost):
            askers = (self._for_customer(row, cart, question) for row in rows)
            each = [self._arranged(asker.ranker, question, excluded) for asker in askers]
            return Lists(np.vstack([x.items for x in each]), np.vstack([x.scores for x in each]))
        offset = min(question.offset, len(self.catalogue.items))
        mask = None if excluded is None else torch.from_numpy(excluded)
        whole = self.rank(rows, offset + k, mask, question.repeats)
        return Lists(whole.items[:, offset:], whole.scores[:, offset:])

    def rank(
        self, rows: np.ndarray, k: int, excluded: Tensor | None = None, repeats: bool | None = None
    ) -> Lists:
        """A row of -1 is a user whom it does not know."""
        hidden = self.hidden(repeats)
        if self.unlisted is not None:
            excluded = self.unlisted if excluded is None else excluded | self.unlisted
        is_new = self._has_no_history(rows)
        if not is_new.any():
            history = rows_of(self.history, rows)
            return self.scorer.rank(
                self.scorer_rows[rows], history, rows_of(hidden, rows), k, excluded
            )
        lists = Lists(np.empty((len(rows), k), int), np.empty((len(rows), k), np.float32))
        for own, scorer in ((is_new, SameForAll(self.popularity)), (~is_new, self.scorer)):
            some = rows[own]
            seen = sparse.csr_array(sparse.diags_array(1.0 * (some >= 0)) @ ones_like(hidden[some]))
            found = scorer.rank(self.scorer_rows[some], self.history[some], seen, k, excluded)
            lists.items[own] = found.items
            lists.scores[own] = found.scores
        return lists

    def excluded(self, rules: Rules) -> np.ndarray | None:
        """True for the items that no list may hold."""
        masks = [] if self._withdrawn is None else [self._withdrawn]
        if rules.allow is not None:
            masks.append(~self.finder.among(rules.allow))
        if rules.exclude:
            masks.append(self.finder.among(rules.exclude))
        if rules.where:
            masks.append(~self.finder.matching(rules.where))
        return np.logical_or.reduce(masks) if masks else None

    def reasons(self, history: sparse.csr_array, item: int, row: int = NEW_USER) -> pd.DataFrame:
        """`item_id, title, share, score, kind`. The shares add up to 1."""
        user = self.scorer_rows[row] if row >= 0 else NEW_USER
        exact = self.scorer.reasons(user, history, item) if history.nnz else torch.zeros(0)
        if (parts := exact) is None:
            parts = self._likeness(item)[0, history.indices].clamp(min=0)
        scores = parts.cpu().numpy()
        order = np.argsort(-scores, kind="stable")
        ids = self.ids["item"][history.indices[order]]
        columns = {
            "item_id": ids,
            "title": [self.titles.get(x, "") for x in ids],
            "share": scores[order] / (scores.sum() or 1),
            "score": scores[order],
        }
        return pd.DataFrame(columns).assign(kind="similarity" if exact is None else "exact")

    def places(self, side: str, ids: Iterable[str], unknown: Unknown = "error") -> np.ndarray:
        """Of users or items, with -1 for an unknown one."""
        if unknown not in get_args(Unknown):
            raise UserError(f"unknown must be one of {', '.join(get_args(Unknown))}.")
        known = self._user_places if side == "user" else self.finder.places
        ids = list(ids)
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

    def required_content(self) -> ItemContent:
        if self.content is None:
            raise UserError(
                f"This {self.name} keeps no item features: it was fitted without any, or saved by "
                "an earlier release. Fit it again with features, or run: dvc repro && receval refit"
            )
        return self.content

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.catalogue.items, self.shelf)

    @cached_property
    def ids(self) -> dict[str, np.ndarray]:
        return {
            "user": self.catalogue.users.to_numpy(object),
            "item": self.catalogue.items.to_numpy(object),
        }

    def _arranged(self, ranker: Ranker, question: Question, excluded: np.ndarray | None) -> Lists:
        items = len(self.catalogue.items)
        k = min(question.k, items)
        if not (question.most_per or question.boost or question.offset):
            return ranker(k, None if excluded is None else torch.from_numpy(excluded))
        caps = [Cap(self.finder.column(x).groups, most) for x, most in question.most_per.items()]
        quotas = [Quota(self.finder.matching(x.where), x.places) for x in question.boost]
        excluded = np.zeros(items, bool) if excluded is None else excluded
        return Arrangement(ranker, excluded, caps).page(k, min(question.offset, items), quotas)

    def _for_customer(self, row: int, cart: np.ndarray, rules: Rules) -> _Asker:
        """The cart's items are the latest of the history, and are never listed."""
        rows = np.array([row])
        if row < 0:
            history = masked = self._with_cart(self._one_row([], []), cart)
        else:
            history = self._with_cart(rows_of(self.history, rows), cart)
            masked = self._with_cart(rows_of(self.hidden(rules.repeats), rows), cart)
        if not len(cart) and self._has_no_history(rows)[0]:
            ranker = SameForAll(self.popularity).ranker(NEW_USER, history, masked)
            source = "popular"
        else:
            user = NEW_USER if row < 0 else self.scorer_rows[row]
            if row >= 0 and len(cart) and isinstance(self.scorer.core, Embeddings):
                ranker = ranker_of(self._beside_cart(row, cart), masked)
            else:
                ranker = self.scorer.ranker(user, history, masked)
            source = "personal"
        if self.unlisted is None or (row < 0 and len(cart)):
            return _Asker(ranker, source, history, row)
        unlisted = self.unlisted

        def among_listed(k: int, excluded: Tensor | None) -> Lists:
            return ranker(k, unlisted if excluded is None else excluded | unlisted)

        return _Asker(among_listed, source, history, row)

    def _beside_cart(self, row: int, cart: np.ndarray) -> Tensor:
        """A user's own vector does not hear of the cart, so the cart's own scores join in."""
        history = rows_of(self.history, np.array([row]))
        own = self.scorer.scores(self.scorer_rows[[row]], history)
        today = self.scorer.scores(
            np.array([NEW_USER]), self._with_cart(self._one_row([], []), cart)
        )
        share = max(LEAST_CART_SHARE, len(cart) / (len(cart) + history.nnz))
        scale = own.std() / today.std().clamp(min=1e-9) if history.nnz else 1
        return (1 - share) * own + share * scale * today

    def _for_item(self, item: str) -> _Asker:
        place = self.places("item", [item])[0]
        scores = self._likeness(place)
        alone = self._one_row([place], [1])
        return _Asker(
            ranker_of(scores.masked_fill(scores <= 0, -torch.inf), alone), "similar", alone
        )

    def _for_words(self, words: str) -> _Asker:
        content = self.required_content()
        if not content.searched:
            raise UserError(
                f"{self.name} has no encoder that reads words. Fit it with a text encoder, or with "
                "a picture encoder that has a text tower, such as siglip."
            )
        if not words.strip():
            raise UserError("Give some words to search for.")
        cosines = content.cosines(words, self.catalogue.items)
        # Between two towers, even a good match may have a cosine below 0.
        if content.encoders[next(iter(content.searched))].request["kind"] == "text":
            cosines = cosines.masked_fill(cosines <= 0, -torch.inf)
        nothing = self._one_row([], [])
        return _Asker(ranker_of(cosines, nothing), "search", nothing)

    def _with_cart(self, history: sparse.csr_array, cart: np.ndarray) -> sparse.csr_array:
        if not len(cart):
            return history
        latest = np.array([*dict.fromkeys(cart[::-1].tolist())])
        is_kept = ~np.isin(history.indices, latest)
        items = history.indices[is_kept]
        values = history.data[is_kept]
        if not self.scorer.reads_order:
            usual = values.mean() if len(values) else 1
            return self._one_row([*latest, *items], [*[usual] * len(latest), *values])
        items = [*latest, *items[np.argsort(values, kind="stable")]]
        return self._one_row(items, range(1, len(items) + 1))

    def _one_row(self, items: Iterable[int], values: Iterable[float]) -> sparse.csr_array:
        columns = np.fromiter(items, np.int64)
        order = np.argsort(columns)
        entries = np.fromiter(values, np.float32)[order], columns[order], [0, len(order)]
        return sparse.csr_array(entries, (1, len(self.catalogue.items)))

    def _has_no_history(self, rows: np.ndarray) -> np.ndarray:
        sizes = self.history.indptr[rows + 1] - self.history.indptr[rows]
        return (rows < 0) | ((sizes == 0) & (self.popular is not None))

    def _likeness(self, item: int) -> Tensor:
        if isinstance(self.scorer, Embeddings):
            unit = normalize(self.scorer.items)
            return (unit[[item]] @ unit.T).cpu()
        return self.scorer.personal_scores(np.array([NEW_USER]), self._one_row([item], [1])).cpu()

    @cached_property
    def _withdrawn(self) -> np.ndarray | None:
        withdrawn = self.shelf.withdrawn
        return self.catalogue.items.isin(withdrawn) if len(withdrawn) else None

    @cached_property
    def _user_places(self) -> dict[str, int]:
        return {user: place for place, user in enumerate(self.ids["user"])}
