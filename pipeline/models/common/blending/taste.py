"""Experts' scores on one scale, added up.

taste(u, i) = Σ_e w_e · c(u, i) · asinh(z_e(u, i) / 3)

z_e is the expert's score in the user's own deviations. The context c holds 1, how many rows the
user and the item have, and whether the item is the user's own or nobody's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.events import Events
from pipeline.kernels.item_weights import add_linked_
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import NEW_USER, Scorer

OWN = "own"
UNSOLD = "never taken"
USERS_ROWS = "user's rows"
ITEMS_ROWS = "item's rows"
# Beyond so many deviations, a score counts by its logarithm.
UNIT = 3


def weight_name(context: str, signal: str) -> str:
    return f"{context}: {signal}"


class Context:
    """Counts of rows, as logarithms around that of a typical row's user or item."""

    def __init__(self, data: TrainingData) -> None:
        sizes = np.diff(data.matrix.indptr)
        self.usual_user = float(np.average(np.log1p(sizes), weights=sizes))
        self.of_users = np.log1p(sizes) - self.usual_user
        logs = np.log1p(data.item_degrees)
        self.of_items = logs - np.average(logs, weights=data.item_degrees)
        self.is_unsold = data.item_degrees == 0


@dataclass(frozen=True)
class Taste(Scorer, saved_as="Taste"):
    experts: list[Scorer]
    by_item: Tensor
    """experts x items: each one's slope, for a usual user."""
    by_user: list[float]
    by_owner: list[float]
    usual_user: float

    @classmethod
    def of(
        cls, experts: Mapping[str, Scorer], weights: Mapping[str, float], context: Context
    ) -> "Taste":
        """Of the experts that have a weight."""
        names = [name for name in experts if name in weights]

        def under(condition: str) -> np.ndarray:
            return np.array([weights.get(weight_name(condition, name), 0.0) for name in names])

        slopes = np.array([weights[name] for name in names])[:, None]
        slopes = slopes + np.outer(under(ITEMS_ROWS), context.of_items)
        slopes += np.outer(under(UNSOLD), context.is_unsold)
        return cls(
            experts=[experts[name] for name in names],
            by_item=torch.tensor(slopes, dtype=torch.float32),
            by_user=under(USERS_ROWS).tolist(),
            by_owner=under(OWN).tolist(),
            usual_user=context.usual_user,
        )

    @property
    def reads_order(self) -> bool:
        return any(expert.reads_order for expert in self.experts)

    def updated(self, before: sparse.csr_array, after: sparse.csr_array) -> "Taste":
        return replace(self, experts=[x.updated(before, after) for x in self.experts])

    def following(self, events: Events) -> "Taste":
        return replace(self, experts=[x.following(events) for x in self.experts])

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        out = torch.zeros(history.shape)
        own = np.repeat(np.arange(len(users)), np.diff(history.indptr)), history.indices
        by_user = self._by_user(history)
        for place, expert in enumerate(self.experts):
            scores = expert.scores(users, history)
            linked = add_linked_(out, scores, by_user[place], self.by_item[place], UNIT)
            if self.by_owner[place]:
                out.numpy()[own] += self.by_owner[place] * linked.numpy()[own]
        return out

    def personal_scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        """Without the link, so that an item that no expert relates to the history scores 0."""
        out = torch.zeros(history.shape)
        for expert, slopes in zip(self.experts, self.by_item, strict=True):
            scores = expert.personal_scores(users, history).cpu()
            out += slopes.clamp(min=0) * scores / deviation(scores)
        return out

    def by_history_item(self, history: sparse.csr_array, item: int) -> Tensor | None:
        return self.reasons(NEW_USER, history, item)

    def reasons(self, user: int, history: sparse.csr_array, item: int) -> Tensor | None:
        total = torch.zeros(history.nnz)
        slopes = self.by_item[:, item] + self._by_user(history)[:, 0]
        if item in history.indices:
            slopes += torch.tensor(self.by_owner)
        for expert, slope in zip(self.experts, slopes, strict=True):
            if (parts := linked_reasons(expert, user, history, item, UNIT)) is None:
                return None
            total += slope * parts
        return total

    def _by_user(self, history: sparse.csr_array) -> Tensor:
        logs = np.log1p(np.diff(history.indptr)) - self.usual_user
        return torch.from_numpy(np.outer(self.by_user, logs).astype(np.float32))


def linked_reasons(
    expert: Scorer, user: int, history: sparse.csr_array, item: int, unit: float
) -> Tensor | None:
    """An expert is linear in the history, so what that adds divides among its items exactly."""
    if (parts := expert.reasons(user, history, item)) is None:
        return None
    scores = expert.scores(np.array([user]), history).cpu()
    ends = torch.stack([scores[0, item], scores[0, item] - parts.sum()])
    with_history, without = torch.asinh((ends - scores.mean()) / deviation(scores)[0] / unit)
    return ((with_history - without) * parts / parts.sum()).nan_to_num(0, 0, 0)


def deviation(scores: Tensor) -> Tensor:
    return scores.std(1, keepdim=True).nan_to_num().clamp(min=1e-9)
