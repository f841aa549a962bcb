"""A multinomial logit: each user's hits are draws from a softmax over their candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_MOST_STEPS = 20
_MOST_HALVINGS = 10
# In nats for each hit.
_CONVERGED = 3e-4


@dataclass(frozen=True)
class Logit:
    """It minimises -Σ hits · log softmax(x w) + Σ penalties · (w - prior)²."""

    x: Tensor
    """A row for each candidate. Those of one user lie together."""
    starts: np.ndarray
    """Where each user's rows begin, and where the last one's end."""
    hits: np.ndarray
    prior: np.ndarray
    penalties: np.ndarray

    def of_users(self, is_kept: np.ndarray) -> "Logit":
        sizes = np.diff(self.starts)
        rows = is_kept.repeat(sizes)
        starts = np.concatenate([[0], sizes[is_kept].cumsum()])
        return Logit(self.x[rows], starts, self.hits[rows], self.prior, self.penalties)

    def scores(self, weights: np.ndarray) -> np.ndarray:
        return (self.x @ torch.tensor(weights, dtype=torch.float32)).numpy()

    def solved(self, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By Newton's method: the weights, and the loss's curvature near them."""
        if not len(self.hits):
            return self.prior, np.diag(2 * self.penalties)
        weights = start
        loss, expected = self._loss(weights)
        for _ in range(_MOST_STEPS):
            slope, curvature = self._derivatives(weights, expected)
            step = np.linalg.solve(curvature, slope)
            is_last = slope @ step < _CONVERGED * self.hits.sum()
            for _ in range(_MOST_HALVINGS):
                after, expected = self._loss(weights - step)
                if after <= loss:
                    break
                step /= 2
            weights = weights - step
            loss = after
            if is_last:
                break
        return weights, curvature

    def _loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """With the hits that these weights expect of each candidate."""
        firsts = self.starts[:-1]
        sizes = np.diff(self.starts)
        scores = self.scores(weights).astype(float)
        scores -= np.maximum.reduceat(scores, firsts).repeat(sizes)
        odds = np.exp(scores)
        sums = np.add.reduceat(odds, firsts)
        totals = np.add.reduceat(self.hits, firsts)
        penalty = self.penalties @ (weights - self.prior) ** 2
        loss = totals @ np.log(sums) - (self.hits * scores).sum() + penalty
        return loss, odds * (totals / sums).repeat(sizes)

    def _derivatives(
        self, weights: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        excess = torch.tensor(expected - self.hits, dtype=torch.float32)
        slope = (excess @ self.x).numpy() + 2 * self.penalties * (weights - self.prior)
        by_user = sparse.csr_array((np.float32(expected), np.arange(len(expected)), self.starts))
        means = (by_user @ self.x.numpy()) / np.sqrt(by_user.sum(1, dtype=float))[:, None]
        curvature = np.diag(2 * self.penalties) - means.T @ means
        roots = torch.tensor(np.sqrt(expected), dtype=torch.float32)[:, None]
        for x, root in zip(self.x.split(8192), roots.split(8192), strict=True):
            scaled = x * root
            curvature += (scaled.T @ scaled).numpy()
        return slope, curvature


def needed_columns(
    weights: np.ndarray,
    curvature: np.ndarray,
    groups: Sequence[list[int]],
    affordable: float,
    most: int,
) -> tuple[list[int], np.ndarray]:
    """With their weights, after the groups that the others can stand in for have gone.

    Near the optimum, setting a group to 0 costs ½ wᵀ C⁻¹ w, for its block C of the covariance.
    """
    covariance = np.linalg.inv(curvature)
    left = list(groups)
    gone: list[int] = []
    while len(left) > 1:
        costs = [
            weights[g] @ np.linalg.solve(covariance[np.ix_(g, g)], weights[g]) / 2 for g in left
        ]
        if (affordable := affordable - min(costs)) < 0 and len(left) <= most:
            break
        group = left.pop(int(np.argmin(costs)))
        stand_ins = covariance[:, group] @ np.linalg.inv(covariance[np.ix_(group, group)])
        weights = weights - stand_ins @ weights[group]
        covariance = covariance - stand_ins @ covariance[group]
        gone += group
    kept = [column for column in range(len(weights)) if column not in gone]
    return kept, weights[kept]
