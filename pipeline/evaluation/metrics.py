"""Ranking metrics. Lists are rows of item numbers, best first, padded with -1."""

from functools import cached_property

import numpy as np
from scipy import sparse

from pipeline.errors import UserError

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

    def per_user(self, lists: np.ndarray, key: str) -> np.ndarray:
        """A metric such as "ndcg@20" for each user, from 0 to 1."""
        name, cutoff = key.split("@")
        k = int(cutoff)
        # A user has few held-out items, so each is looked for in the list, not the reverse.
        entry, rank = np.nonzero(lists[self._owners, :k] == self._ratings.indices[:, None])
        owner, discounts = self._owners[entry], 1 / np.log2(np.arange(k) + 2)
        hits = self._sum(owner)
        match name:
            case "recall":
                return hits / self._sizes
            case "precision":
                return hits / k
            case "hr":
                return np.minimum(hits, 1.0)
            case "mrr":
                best = np.zeros(len(self.users))
                np.maximum.at(best, owner, 1 / (rank + 1))
                return best
            case "ndcg":
                ideal = discounts.cumsum()[np.minimum(self._sizes, k) - 1]
                return self._sum(owner, discounts[rank]) / ideal
            case "graded_ndcg":
                gained = self._sum(owner, self._gains[entry] * discounts[rank])
                return gained / self._ideal_gain(discounts)
        raise ValueError(f"unknown metric {key}")

    def mean(self, lists: np.ndarray, key: str) -> float:
        """In percent."""
        return 100 * float(self.per_user(lists, key).mean())

    def _sum(self, owners: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(owners, values, len(self.users))

    @cached_property
    def _gains(self) -> np.ndarray:
        """Elliot's 2^(r + 1) - 1."""
        ratings = self._ratings.data.astype(float)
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
    total, size = max(exposure.sum(), 1), len(popularity)
    match name:
        case "coverage":
            return 100 * float((exposure > 0).mean())
        case "gini":
            weights = 2 * np.arange(1, size + 1) - size - 1
            return 100 * float(weights @ np.sort(exposure) / (size * total))
        case "long_tail":
            return 100 * float(exposure[~is_head(popularity)].sum() / total)
    raise ValueError(f"unknown metric {key}")
