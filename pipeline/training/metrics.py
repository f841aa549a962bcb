"""Ranking metrics. Lists are rows of item numbers, best first, padded with -1."""

from functools import cached_property

import numpy as np
from scipy import sparse

from pipeline.messages.errors import UserError

# The long tail is every item outside this most popular share of the catalogue.
HEAD_SHARE = 0.2


class HeldOut:
    """Some users' held-out items. The matrix holds their ratings, or NaN where none is known."""

    def __init__(self, ratings: sparse.csr_array) -> None:
        self.users = np.flatnonzero(np.diff(ratings.indptr))
        """Those who have a held-out item. Lists and results have one row for each."""
        self._ratings = ratings[self.users].sorted_indices()
        self._sizes = np.diff(self._ratings.indptr)
        self._owners = np.repeat(np.arange(len(self.users)), self._sizes)

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each held-out row's user and item."""
        return self.users[self._owners], self._ratings.indices

    @property
    def ratings(self) -> np.ndarray:
        return self._ratings.data

    @property
    def shares(self) -> np.ndarray:
        """Each row's weight in a mean over users."""
        return 1 / (len(self.users) * self._sizes[self._owners])

    def ranks(self, lists: np.ndarray) -> np.ndarray:
        """Each held-out row's place in its user's list, from 1, or 0 where the list lacks it."""
        # A user has few held-out items, so each is looked for in the list, not the reverse.
        row, place = np.nonzero(lists[self._owners] == self._ratings.indices[:, None])
        ranks = np.zeros(len(self._owners), np.int16)
        ranks[row] = place + 1
        return ranks

    def per_user(self, lists: np.ndarray, key: str) -> np.ndarray:
        """A metric such as "ndcg@20" for each user, from 0 to 1."""
        gains, most = self._gained(self.ranks(lists), key)
        return self._sum(self._owners, gains) / most

    def per_row(self, ranks: np.ndarray, key: str) -> np.ndarray:
        """Each row's part of the metric's mean over users, in percent."""
        gains, most = self._gained(ranks, key)
        return 100 * gains / most[self._owners] / len(self.users)

    def _gained(self, ranks: np.ndarray, key: str) -> tuple[np.ndarray, np.ndarray]:
        """What each row earns, and what each user's sum is divided by."""
        name, cutoff = key.split("@")
        k = int(cutoff)
        ones = np.ones(len(self.users))
        hit = (ranks > 0) & (ranks <= k)
        discounts = 1 / np.log2(np.arange(k) + 2)
        discounted = hit * discounts[ranks.clip(1, k) - 1]
        match name:
            case "recall":
                return 1.0 * hit, self._sizes
            case "precision":
                return 1.0 * hit, k * ones
            case "hr" | "mrr":  # The best-ranked row earns it all.
                best = np.minimum.reduceat(np.where(hit, ranks, k + 1), self._ratings.indptr[:-1])
                is_first = hit & (ranks == best[self._owners])
                return is_first / (ranks.clip(1) if name == "mrr" else 1), ones
            case "ndcg":
                return discounted, discounts.cumsum()[np.minimum(self._sizes, k) - 1]
            case "graded_ndcg":
                return self._gains * discounted, self._ideal_gain(discounts)
        raise ValueError(f"unknown metric {key}")

    def mean(self, lists: np.ndarray, key: str) -> float:
        """In percent."""
        return 100 * float(self.per_user(lists, key).mean())

    def _sum(self, owners: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(owners, values, len(self.users))

    @cached_property
    def _gains(self) -> np.ndarray:
        """Elliot's 2^(r + 1) - 1. A log without any ratings has ones, as it has in Elliot."""
        ratings = self._ratings.data.astype(float)
        if np.isnan(ratings).all():
            ratings[:] = 1
        if not ((ratings >= 0) & (ratings <= 100)).all():
            raise UserError(
                "graded_ndcg needs a rating from 0 to 100 on every held-out row. Add the ratings, "
                "or take it out of evaluation.metrics."
            )
        return 2 ** (ratings + 1) - 1

    def _ideal_gain(self, discounts: np.ndarray) -> np.ndarray:
        ordered = self._gains[np.lexsort((-self._gains, self._owners))]
        rank = np.arange(len(ordered)) - self._ratings.indptr[self._owners]
        top = rank < len(discounts)
        return self._sum(self._owners[top], ordered[top] * discounts[rank[top]])


def is_head(popularity: np.ndarray) -> np.ndarray:
    places = np.argsort(np.argsort(-popularity, kind="stable"))
    return places < np.ceil(HEAD_SHARE * len(popularity))


def catalogue_metric(lists: np.ndarray, key: str, popularity: np.ndarray) -> float:
    """In percent. `popularity` is the number of training rows of each item in the catalogue."""
    name, cutoff = key.split("@")
    shown = lists[:, : int(cutoff)]
    exposure = np.bincount(shown[shown >= 0], minlength=len(popularity))
    total = max(exposure.sum(), 1)
    size = len(popularity)
    match name:
        case "coverage":
            return 100 * float((exposure > 0).mean())
        case "gini":
            weights = 2 * np.arange(1, size + 1) - size - 1
            return 100 * float(weights @ np.sort(exposure) / (size * total))
        case "long_tail":
            return 100 * float(exposure[~is_head(popularity)].sum() / total)
    raise ValueError(f"unknown metric {key}")
