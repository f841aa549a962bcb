"""What fitting leaves: a rule that scores every item for some users."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.events import Events
from pipeline.kernels.dense import linear
from pipeline.kernels.graph import Graph
from pipeline.kernels.item_weights import add_product_, add_scaled_, product_at
from pipeline.kernels.pattern import Pattern
from pipeline.kernels.ranking import by_blocks, top_k
from pipeline.store.arrays import Savable

NEW_USER = -1
_FORGOTTEN = 1e-3
Scale = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Lists:
    """One row per user, best first. A short list is padded with item -1."""

    items: np.ndarray
    scores: np.ndarray


# For one user: the best k items, without those that are true in the mask.
Ranker = Callable[[int, Tensor | None], Lists]


def ranker_of(scores: Tensor, masked: sparse.csr_array) -> Ranker:
    def best(k: int, excluded: Tensor | None) -> Lists:
        items, values = top_k(scores.clone(), k, masked, excluded)
        return Lists(items.cpu().numpy(), values.cpu().numpy())

    return best


def ones_like(matrix: sparse.csr_array) -> sparse.csr_array:
    return _with_values(matrix, np.ones(len(matrix.data), np.float32))


def _with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """SciPy's constructor checks its input, which would take much of a request's time."""
    other = copy(matrix)
    other.data = values
    return other


def rows_of(matrix: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """matrix[rows], quickly for the one row of a request."""
    if len(rows) != 1:
        return matrix[rows]
    ends = matrix.indptr[rows[0] : rows[0] + 2]
    start, end = ends
    parts = matrix.data[start:end], matrix.indices[start:end], ends - start
    return sparse.csr_array(parts, (1, matrix.shape[1]))


def faded(history: sparse.csr_array, decay: float) -> sparse.csr_array:
    """An item n steps back weighs decay^n."""
    if decay == 1:
        return ones_like(history)
    weights = np.float32(decay) ** (history.data - 1)
    kept = weights > _FORGOTTEN
    recent = _with_values(history, weights[kept])
    starts = np.concatenate([[0], kept.cumsum()])
    recent.indices = history.indices[kept]
    recent.indptr = starts[history.indptr].astype(history.indices.dtype)
    return recent


def one_by_one(history: sparse.csr_array) -> sparse.csr_array:
    """A row for each item of one history."""
    parts = history.data, history.indices, np.arange(history.nnz + 1)
    return sparse.csr_array(parts, (history.nnz, history.shape[1]))


# It gives a scorer further items.
Growth = Callable[["Scorer"], "Scorer"]


class Scorer(Savable, ABC):
    @property
    def reads_order(self) -> bool:
        """If so, a history holds 1 for the latest item, 2 for the one before, and so on."""
        return False

    def view(self, events: Events) -> sparse.csr_array:
        """The users x items matrix whose rows it is shown as `history`."""
        return events.steps_back if self.reads_order else events.stars

    @abstractmethod
    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        """A fresh users x items matrix. `history` holds these users' rows of its view."""

    def scores_at(self, users: np.ndarray, history: sparse.csr_array, items: Tensor) -> Tensor:
        """Of each user's own row of `items`."""
        return self.scores(users, history).cpu().gather(1, items)

    def by_history_item(self, history: sparse.csr_array, item: int) -> Tensor | None:
        """What each item of one history adds to a score, if the score is linear in them."""
        return None

    def reasons(self, user: int, history: sparse.csr_array, item: int) -> Tensor | None:
        """The same for a scorer that knows more of a user than their history."""
        return self.by_history_item(history, item)

    def updated(self, before: sparse.csr_array, after: sparse.csr_array) -> "Scorer":
        """For other histories than the fitted ones, and further users.

        A scorer that reads only histories stays. One that keeps something of each user must drop
        it for a user who has no row in either matrix.
        """
        return self

    def grown(self, grow: Growth) -> "Scorer":
        """For further items that have rows. One that counts events gets them by `following`."""
        return grow(self)

    @property
    def core(self) -> "Scorer":
        """Without what scores the items that were added."""
        return self

    def following(self, events: Events) -> "Scorer":
        """For a later log. Only a scorer that counts events itself changes."""
        return self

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

    def ranker(self, user: int, history: sparse.csr_array, masked: sparse.csr_array) -> Ranker:
        """It scores once, however often a list's rules ask."""
        return ranker_of(self.scores(np.array([user]), history), masked)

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
            return self._rank_block(users[block], history[block], masked[block], k, unlisted)

        if len(users) == 1:
            items, scores = self._rank_block(users, history, masked, k, unlisted)
        else:
            items, scores = by_blocks(best_of, history.shape, k, self.device)
        return Lists(items.cpu().numpy(), scores.cpu().numpy())

    def _rank_block(
        self,
        users: np.ndarray,
        history: sparse.csr_array,
        masked: sparse.csr_array,
        k: int,
        unlisted: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        return top_k(self.scores(users, history), k, masked, unlisted)


class LinearScorer(Scorer):
    """The sum of what each item of the history adds."""

    def by_history_item(self, history: sparse.csr_array, item: int) -> Tensor:
        users = np.full(history.nnz, NEW_USER)
        items = torch.full((history.nnz, 1), item)
        return self.scores_at(users, one_by_one(history), items)[:, 0]


@dataclass(frozen=True)
class Embeddings(Scorer, saved_as="Embeddings"):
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
            return linear(self._means(history), self._columns)
        return linear(self.users, self._columns, rows=torch.as_tensor(users, device=self.device))

    def updated(self, before: sparse.csr_array, after: sparse.csr_array) -> "Embeddings":
        """Users move as the mean of their items does, by the map that best predicts them."""
        old = self._means(before)
        new = self._means(after)
        count = len(self.users)
        has_rows = torch.tensor(np.diff(before.indptr) > 0, device=self.device)
        x = old[has_rows].cpu().double()
        y = self.users[has_rows[:count]].cpu().double()
        penalty = 1e-3 * x.square().sum() / x.shape[1] * torch.eye(x.shape[1])
        predicted = torch.linalg.solve(x.T @ x + penalty, x.T @ y).float().to(self.device)
        users = new.clone()
        users[has_rows] = self.users[has_rows[:count]] + (new - old)[has_rows] @ predicted
        return Embeddings(users, self.items)

    def _means(self, history: sparse.csr_array) -> Tensor:
        return Graph.from_scipy(ones_like(history), self.device).row_normalized() @ self.items


@dataclass(frozen=True)
class SparseWeights(LinearScorer, saved_as="SparseWeights"):
    """R W, for a sparse items x items matrix W."""

    weights: sparse.csr_array
    uses_ratings: bool = False
    decay: float = 1

    @property
    def reads_order(self) -> bool:
        return self.decay != 1

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        out = torch.zeros(history.shape)
        add_product_(out, self._rows(history), self.weights, torch.ones(len(out)), self._ones)
        return out

    def add_to(
        self, out: Tensor, users: np.ndarray, history: sparse.csr_array, scale: Scale
    ) -> None:
        add_product_(out, self._rows(history), self.weights, *scale)

    def scores_at(self, users: np.ndarray, history: sparse.csr_array, items: Tensor) -> Tensor:
        return product_at(self._rows(history), self.weights, items)

    @cached_property
    def _ones(self) -> Tensor:
        return torch.ones(self.weights.shape[1])

    def _rows(self, history: sparse.csr_array) -> sparse.csr_array:
        return history if self.uses_ratings else faded(history, self.decay)


@dataclass(frozen=True)
class DenseWeights(LinearScorer, saved_as="DenseWeights"):
    """R W, for a dense W."""

    weights: Tensor

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        return Graph.from_scipy(ones_like(history), self.device) @ self.weights


@dataclass(frozen=True)
class SameForAll(Scorer, saved_as="SameForAll"):
    item_scores: Tensor

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        return self.item_scores.repeat(len(users), 1)

    def scores_at(self, users: np.ndarray, history: sparse.csr_array, items: Tensor) -> Tensor:
        return self.item_scores[items]

    def by_history_item(self, history: sparse.csr_array, item: int) -> Tensor:
        return torch.zeros(history.nnz)


@dataclass(frozen=True)
class RandomScores(Scorer, saved_as="RandomScores"):
    seed: int

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        streams = (np.random.default_rng([self.seed, user - NEW_USER]) for user in users)
        return torch.from_numpy(np.stack([s.random(history.shape[1], np.float32) for s in streams]))


@dataclass(frozen=True)
class LowRank(LinearScorer, saved_as="LowRank"):
    """R A B."""

    left: Tensor
    right: Tensor
    decay: float = 1

    @property
    def reads_order(self) -> bool:
        return self.decay != 1

    def scores_at(self, users: np.ndarray, history: sparse.csr_array, items: Tensor) -> Tensor:
        starts = torch.arange(len(items) + 1) * items.shape[1]
        pattern = Pattern(starts, items.flatten().int(), history.shape)
        return pattern.edge_dots(self.user_factors(history), self._rows).view(items.shape)

    @cached_property
    def _rows(self) -> Tensor:
        return self.right.T.contiguous()

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        return linear(self.user_factors(history), self.right)

    def user_factors(self, history: sparse.csr_array) -> Tensor:
        return self.factors_of(faded(history, self.decay))

    def factors_of(self, r: sparse.csr_array) -> Tensor:
        if r.shape[0] == 1:
            return torch.from_numpy(r.data[None] @ self.left.numpy()[r.indices])
        return Graph.from_scipy(r, self.device) @ self.left
