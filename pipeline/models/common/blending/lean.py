"""Do less: fewer experts, fewer digits, and full scores only for a shortlist."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import optimize, sparse
from torch import Tensor

from pipeline.kernels.ranking import top_k
from pipeline.models.common.blending.mixture import Candidates, Term
from pipeline.models.common.scorers import (
    Lists,
    LowRank,
    Ranker,
    Scorer,
    SparseWeights,
    WeightedSum,
)

# The share of the candidates' variance of scores that may go unexplained with the fewer experts.
AFFORDABLE_ERROR = 0.006
# From so many items on, low-rank experts find a shortlist with their strongest directions alone.
MANY_ITEMS = 20_000
SHORTLIST = 300
DIRECTIONS = 16


def fewer(terms: Mapping[str, Term], candidates: Candidates) -> dict[str, Term]:
    """Those experts, with new weights, that give nearly the same scores as all of them."""
    if not len(candidates.hits):
        return dict(terms)
    parts = candidates.parts_of(terms)
    parts -= parts.mean(2, keepdim=True)
    parts /= parts.sum(0).norm(dim=1, keepdim=True).clamp(min=1e-20)
    flat = parts.flatten(1)
    values, vectors = np.linalg.eigh((flat @ flat.T).double().numpy())
    # Its columns have the inner products of the experts' parts, in far fewer rows.
    columns = (vectors * np.sqrt(values.clip(0))).T
    whole = columns.sum(1)
    kept = list(range(len(terms)))
    factors = np.ones(len(terms))
    while len(kept) > 1:
        trials = [optimize.nnls(columns[:, [n for n in kept if n != x]], whole) for x in kept]
        gone = min(range(len(kept)), key=lambda place: trials[place][1])
        if trials[gone][1] ** 2 > AFFORDABLE_ERROR * whole @ whole:
            break
        factors = trials[gone][0]
        del kept[gone]
    names = list(terms)
    return {
        names[n]: terms[names[n]].model_copy(update={"weight": terms[names[n]].weight * factor})
        for n, factor in zip(kept, factors.tolist(), strict=True)
        if factor > 0
    }


def rounded(mixture: WeightedSum) -> WeightedSum:
    """To the digits of bfloat16, which a saved file stores in half the space."""
    matrices: dict[int, sparse.csr_array] = {}

    def of(expert: Scorer) -> Scorer:
        if isinstance(expert, LowRank):
            return replace(expert, left=_short(expert.left), right=_short(expert.right))
        if not isinstance(expert, SparseWeights):
            return expert
        w = expert.weights
        if id(w) not in matrices:  # Experts share them.
            values = _short(torch.tensor(w.data, dtype=torch.float32)).numpy()
            matrices[id(w)] = sparse.csr_array((values, w.indices, w.indptr), w.shape)
        return replace(expert, weights=matrices[id(w)])

    return replace(mixture, experts=[*map(of, mixture.experts)])


def _short(values: Tensor) -> Tensor:
    return values.bfloat16().float()


def shortlisted(mixture: WeightedSum) -> WeightedSum:
    has_low_ranks = any(isinstance(expert, LowRank) for expert in mixture.experts)
    if mixture.item_factors.shape[1] < MANY_ITEMS or not has_low_ranks:
        return mixture
    return Shortlisted(mixture.experts, mixture.user_exponents, mixture.item_factors)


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
