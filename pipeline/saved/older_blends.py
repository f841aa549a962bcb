"""The scorers of the Blends in files before version 3. No fit makes them any more."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.events import Events
from pipeline.kernels.dense import linear
from pipeline.kernels.item_weights import add_linked_, add_product_, add_scaled_
from pipeline.kernels.ranking import top_k
from pipeline.models.common.blending.clock import ITEM_FADINGS, Clock, Signals, anonymous, log_share
from pipeline.models.common.blending.taste import OWN, UNSOLD, linked_reasons
from pipeline.models.common.scorers import (
    NEW_USER,
    Growth,
    Lists,
    LowRank,
    Ranker,
    Scale,
    Scorer,
    SparseWeights,
    faded,
)

SHORTLIST = 300
DIRECTIONS = 16


class _SignalsOfSales(Signals):
    def _sales(self) -> dict[str, np.ndarray]:
        return {
            f"sales, 1/{n:g}": log_share(self.events.sales(self.span / n)) for n in ITEM_FADINGS
        }


@dataclass(frozen=True)
class Clocked(Scorer, saved_as="Clocked"):
    tastes: dict[str, Scorer]
    """A mixture as `taste`, and perhaps `content`."""
    weights: dict[str, float]
    span: float
    events: Events

    @cached_property
    def _clock(self) -> Clock:
        return Clock(_SignalsOfSales(self.events, self.span), self.weights)

    @property
    def reads_order(self) -> bool:
        return self.tastes["taste"].reads_order

    def grown(self, grow: Growth) -> "Clocked":
        return replace(self, tastes={name: x.grown(grow) for name, x in self.tastes.items()})

    def following(self, events: Events) -> "Clocked":
        tastes = {name: x.following(events) for name, x in self.tastes.items()}
        return replace(self, tastes=tastes, events=anonymous(events))

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        out = torch.zeros(history.shape)
        own = self._clock.own_scores(users).tocoo().coords
        for name, taste in self.tastes.items():
            scores = taste.scores(users, history)
            linked = add_linked_(out, scores, torch.zeros(len(users)), self._slopes(name), 1)
            out.numpy()[own] += self._clock.weight(OWN, name) * linked.numpy()[own]
        return self._clock.add_to(out, users)

    def personal_scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        return self.tastes["taste"].personal_scores(users, history)

    def by_history_item(self, history: sparse.csr_array, item: int) -> Tensor | None:
        return self.reasons(NEW_USER, history, item)

    def reasons(self, user: int, history: sparse.csr_array, item: int) -> Tensor | None:
        total = self._clock.reasons(user, history, item)
        is_own = item in self._clock.own_scores(np.array([user])).indices
        for name, taste in self.tastes.items():
            if (parts := linked_reasons(taste, user, history, item, unit=1)) is None:
                return None
            total += (self._slopes(name)[item] + is_own * self._clock.weight(OWN, name)) * parts
        return total

    def _slopes(self, name: str) -> Tensor:
        is_unsold = torch.tensor(self._clock.signals.is_unsold, dtype=torch.float32)
        return self.weights[name] + self._clock.weight(UNSOLD, name) * is_unsold


@dataclass(frozen=True)
class WeightedSum(Scorer, saved_as="WeightedSum"):
    """Σ_k (1 + d_u)^user_exponents[k] · item_factors[k] ⊙ experts[k]."""

    experts: list[Scorer]
    user_exponents: list[float]
    item_factors: Tensor

    @property
    def reads_order(self) -> bool:
        return any(expert.reads_order for expert in self.experts)

    def by_history_item(self, history: sparse.csr_array, item: int) -> Tensor | None:
        total = torch.zeros(history.nnz)
        for expert, (by_user, by_item) in zip(self.experts, self._scales(history), strict=True):
            if (parts := expert.by_history_item(history, item)) is None:
                return None
            total += by_user * by_item[item] * parts
        return total

    def updated(self, before: sparse.csr_array, after: sparse.csr_array) -> "WeightedSum":
        return replace(self, experts=[x.updated(before, after) for x in self.experts])

    def following(self, events: Events) -> "WeightedSum":
        return replace(self, experts=[x.following(events) for x in self.experts])

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        """The low-rank experts share one product, and those of one decay share their rows."""
        terms = list(zip(self.experts, self._scales(history), strict=True))
        rows = cache(partial(faded, history))
        left = [
            by_user[:, None] * x.factors_of(rows(x.decay))
            for x, (by_user, _) in terms
            if isinstance(x, LowRank)
        ]
        out = linear(torch.cat(left, 1), self._right) if left else torch.zeros(history.shape)
        for expert, scale in terms:
            if isinstance(expert, SparseWeights) and not expert.uses_ratings:
                add_product_(out, rows(expert.decay), expert.weights, *scale)
            elif not isinstance(expert, LowRank):
                expert.add_to(out, users, history, scale)
        return out

    def scores_at(self, users: np.ndarray, history: sparse.csr_array, items: Tensor) -> Tensor:
        out = torch.zeros(items.shape)
        for expert, (by_user, by_item) in zip(self.experts, self._scales(history), strict=True):
            out += by_user[:, None] * by_item[items] * expert.scores_at(users, history, items)
        return out

    def personal_scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        out = torch.zeros(history.shape)
        for expert, scale in zip(self.experts, self._scales(history), strict=True):
            add_scaled_(out, expert.personal_scores(users, history).cpu(), *scale)
        return out

    def _scales(self, history: sparse.csr_array) -> list[Scale]:
        degrees = 1.0 + torch.from_numpy(np.diff(history.indptr))
        by_user = degrees ** torch.tensor(self.user_exponents)[:, None]
        return list(zip(by_user, self.item_factors, strict=True))

    @cached_property
    def _right(self) -> Tensor:
        pairs = zip(self.experts, self.item_factors, strict=True)
        return torch.cat([x.right * by_item for x, by_item in pairs if isinstance(x, LowRank)])


@dataclass(frozen=True)
class Shortlisted(WeightedSum, saved_as="Shortlisted"):
    """The same scores. A list is the best of those items that a rough score puts first."""

    def _rank_block(
        self,
        users: np.ndarray,
        history: sparse.csr_array,
        masked: sparse.csr_array,
        k: int,
        unlisted: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        rough = self._parts[0].scores(users, history)
        return self._best(rough, users, history, masked, k, unlisted)

    def ranker(self, user: int, history: sparse.csr_array, masked: sparse.csr_array) -> Ranker:
        users = np.array([user])
        rough = self._parts[0].scores(users, history)

        def best(k: int, excluded: Tensor | None) -> Lists:
            items, scores = self._best(rough.clone(), users, history, masked, k, excluded)
            return Lists(items.numpy(), scores.numpy())

        return best

    def _best(
        self,
        rough: Tensor,
        users: np.ndarray,
        history: sparse.csr_array,
        masked: sparse.csr_array,
        k: int,
        unlisted: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        items, scores = top_k(rough, max(SHORTLIST, 2 * k), masked, unlisted)
        scores += self._parts[1].scores_at(users, history, items.clamp(min=0))
        places, best = top_k(scores, k)
        return items.gather(1, places.clamp(min=0)).where(best > -torch.inf, -1), best

    @cached_property
    def _parts(self) -> tuple[WeightedSum, WeightedSum]:
        """Their scores add up to its own."""
        rough = list(self.experts)
        rest: dict[int, Scorer] = {}
        for place, expert in enumerate(self.experts):
            if isinstance(expert, LowRank) and len(expert.right) > DIRECTIONS:
                strength = expert.left.norm(dim=0) * expert.right.norm(dim=1)
                order = strength.argsort(descending=True, stable=True)
                rough[place] = _directions(expert, order[:DIRECTIONS])
                rest[place] = _directions(expert, order[DIRECTIONS:])
        exponents = [self.user_exponents[place] for place in rest]
        return (
            WeightedSum(rough, self.user_exponents, self.item_factors),
            WeightedSum([*rest.values()], exponents, self.item_factors[list(rest)]),
        )


def _directions(expert: LowRank, chosen: Tensor) -> LowRank:
    return replace(expert, left=expert.left[:, chosen], right=expert.right[chosen])
