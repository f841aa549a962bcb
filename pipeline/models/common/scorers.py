"""What fitting leaves: a rule that scores every item for some users."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.kernels.dense import linear
from pipeline.kernels.graph import Graph
from pipeline.kernels.item_weights import add_product_, add_scaled_
from pipeline.kernels.ranking import by_blocks, top_k

NEW_USER = -1
Scale = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Lists:
    """One row per user, best first. A short list is padded with item -1."""

    items: np.ndarray
    scores: np.ndarray


def ones_like(matrix: sparse.csr_array) -> sparse.csr_array:
    ones = np.ones(matrix.nnz, np.float32)
    return sparse.csr_array((ones, matrix.indices, matrix.indptr), matrix.shape)


class Scorer(ABC):
    @abstractmethod
    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        """A fresh users x items matrix. `history` holds these users' training rows, as stars."""

    def personal_scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        """What the history adds to the scores of someone who has none."""
        nothing = sparse.csr_array(history.shape, dtype=np.float32)
        return self.scores(users, history) - self.scores(users, nothing)

    def add_to(
        self, out: Tensor, users: np.ndarray, history: sparse.csr_array, scale: Scale
    ) -> None:
        """Add the scores, times a factor for each user and one for each item."""
        add_scaled_(out, self.scores(users, history).cpu(), *scale)

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    def rank(
        self,
        users: np.ndarray,
        history: sparse.csr_array,
        masked: sparse.csr_array,
        k: int,
        unlisted: Tensor | None = None,
    ) -> Lists:
        """The best k items outside `masked`. Both matrices have one row for each of `users`.

        `unlisted` is true for items that no list may hold.
        """

        def best_of(block: slice) -> tuple[Tensor, Tensor]:
            return top_k(self.scores(users[block], history[block]), k, masked[block], unlisted)

        items, scores = by_blocks(best_of, history.shape, k, self.device)
        return Lists(items.cpu().numpy(), scores.cpu().numpy())


@dataclass(frozen=True)
class Embeddings(Scorer):
    users: Tensor
    items: Tensor

    @property
    def device(self) -> torch.device:
        return self.items.device

    @cached_property
    def _columns(self) -> Tensor:
        return self.items.T.contiguous()

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        if (users == NEW_USER).all():  # They stand at the mean of their items.
            means = Graph.from_scipy(ones_like(history), self.device).row_normalized() @ self.items
            return linear(means, self._columns)
        return linear(self.users, self._columns, rows=torch.as_tensor(users, device=self.device))


@dataclass(frozen=True)
class SparseWeights(Scorer):
    """R W, for a sparse items x items matrix W."""

    weights: sparse.csr_array
    uses_ratings: bool = False

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        out = torch.zeros(history.shape)
        self.add_to(out, users, history, (torch.ones(len(out)), torch.ones(out.shape[1])))
        return out

    def add_to(
        self, out: Tensor, users: np.ndarray, history: sparse.csr_array, scale: Scale
    ) -> None:
        r = history if self.uses_ratings else ones_like(history)
        add_product_(out, r, self.weights, *scale)


@dataclass(frozen=True)
class DenseWeights(Scorer):
    """R W, for a dense W."""

    weights: Tensor

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        return Graph.from_scipy(ones_like(history), self.device) @ self.weights


@dataclass(frozen=True)
class SameForAll(Scorer):
    item_scores: Tensor

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        return self.item_scores.repeat(len(users), 1)


@dataclass(frozen=True)
class RandomScores(Scorer):
    seed: int

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        streams = (np.random.default_rng([self.seed, user - NEW_USER]) for user in users)
        return torch.from_numpy(np.stack([s.random(history.shape[1], np.float32) for s in streams]))


@dataclass(frozen=True)
class LowRank(Scorer):
    """R A B."""

    left: Tensor
    right: Tensor

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        return linear(self.user_factors(history), self.right)

    def user_factors(self, history: sparse.csr_array) -> Tensor:
        return Graph.from_scipy(ones_like(history), self.device) @ self.left


@dataclass(frozen=True)
class WeightedSum(Scorer):
    """Σ_k (1 + d_u)^user_exponents[k] · item_factors[k] ⊙ experts[k]."""

    experts: list[Scorer]
    user_exponents: list[float]
    item_factors: Tensor

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        """Passes over users x items are the cost, so the low-rank experts share one product."""
        terms = list(zip(self.experts, self._scales(history), strict=True))
        left = [
            by_user[:, None] * x.user_factors(history)
            for x, (by_user, _) in terms
            if isinstance(x, LowRank)
        ]
        out = linear(torch.cat(left, 1), self._right) if left else torch.zeros(history.shape)
        for expert, scale in terms:
            if not isinstance(expert, LowRank):
                expert.add_to(out, users, history, scale)
        return out

    def personal_scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        return self.total((x.personal_scores(users, history).cpu() for x in self.experts), history)

    def total(self, parts: Iterable[Tensor], history: sparse.csr_array) -> Tensor:
        """The sum, given the experts' own scores."""
        out = torch.zeros(history.shape)
        for part, scale in zip(parts, self._scales(history), strict=True):
            add_scaled_(out, part, *scale)
        return out

    def _scales(self, history: sparse.csr_array) -> list[Scale]:
        degrees = 1.0 + torch.tensor(np.diff(history.indptr))
        pairs = zip(self.user_exponents, self.item_factors, strict=True)
        return [(degrees**exponent, by_item) for exponent, by_item in pairs]

    @cached_property
    def _right(self) -> Tensor:
        pairs = zip(self.experts, self.item_factors, strict=True)
        return torch.cat([x.right * by_item for x, by_item in pairs if isinstance(x, LowRank)])
