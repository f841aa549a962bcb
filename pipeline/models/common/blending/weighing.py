"""Fit the weights of experts and of the clock's signals, as one logit on the validation rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.models.common.blending.candidates import find_candidates
from pipeline.models.common.blending.clock import Signals, Timed
from pipeline.models.common.blending.logit import Logit, needed_columns
from pipeline.models.common.blending.taste import (
    ITEMS_ROWS,
    OWN,
    UNSOLD,
    USERS_ROWS,
    Context,
    Taste,
    weight_name,
)
from pipeline.models.common.data import TrainingData
from pipeline.models.common.fits import Contribution
from pipeline.models.common.scorers import Scorer

FOLDS = 3
CUTOFF = 20
# The prior trusts all experts alike, and that a user returns to an item a little.
TASTE_PRIOR = 3.0
COUNT_PRIOR = 0.1
# What a squared step from the prior costs.
PENALTY = 5
CONTEXT_PENALTY = 30
SIGNAL_PENALTY = 5
BASE_PENALTY = 0.1
# The nats for each hit that may be lost with fewer experts.
AFFORDABLE = 0.005
# Each costs time in every list.
MOST_EXPERTS = 12

Weights = dict[str, float]


@dataclass(frozen=True, eq=False)
class Weighing:
    experts: Mapping[str, Scorer]
    data: TrainingData
    signals: Signals | None = None
    """With them, the fit has a clock."""

    def scorer(self, weights: Weights) -> Scorer:
        taste = Taste.of(self.experts, weights, self.context)
        return Timed.of(taste, weights, self.signals) if self.signals else taste

    @cached_property
    def context(self) -> Context:
        return Context(self.data)


class Evidence:
    """The candidates of the validation users who have a hit among them."""

    def __init__(
        self, weighing: Weighing, validation: sparse.csr_array, deadline: float = math.inf
    ) -> None:
        self._weighing = weighing
        data = weighing.data
        self._sizes = np.diff(validation.indptr)
        selling = weighing.signals.selling if weighing.signals else None
        found = find_candidates([*weighing.experts.values()], data, validation, selling, deadline)
        user, item, self._is_hit, linked, self._seen_users = found
        starts = np.flatnonzero(np.diff(user, prepend=-1, append=-1))
        self._users = user[starts[:-1]]
        x = self._design(user, item, linked)
        self._logit = Logit(
            x=x,
            starts=starts if len(user) else np.zeros(1, int),
            # A user with many rows says more, but not in proportion.
            hits=self._is_hit / np.sqrt(self._sizes[user]),
            prior=np.array([*map(self._prior, self._names)]),
            penalties=np.array([*map(self._penalty, self._names)]),
        )

    def weights(self, without_fold: int | None = None) -> Weights:
        """Of the experts that are needed. A fold that is left out has no say in that either."""
        logit = self._logit
        solution = self._solution
        if without_fold is not None:
            logit = logit.of_users(self._users % FOLDS != without_fold)
            solution = logit.solved(start=solution[0])
        groups = [*map(self._columns_of, self._weighing.experts)]
        kept, start = needed_columns(*solution, groups, AFFORDABLE * logit.hits.sum(), MOST_EXPERTS)
        # The experts that stay share the prior of those that went.
        prior = logit.prior[kept]
        is_expert = np.less(kept, len(groups))
        prior[is_expert] = TASTE_PRIOR / is_expert.sum()
        fewer = replace(logit, x=logit.x[:, kept], prior=prior, penalties=logit.penalties[kept])
        values = fewer.solved(start)[0]
        found = {self._names[column]: float(x) for column, x in zip(kept, values, strict=True)}
        for name, (base, shift) in self._shifts.items():
            found[base] -= found[name] * shift
        return found

    def crossed(self) -> "ByFold":
        """It scores each user by a fit on other users, so its score compares with other models'."""
        return ByFold([self._weighing.scorer(self.weights(fold)) for fold in range(FOLDS)])

    def contributions(
        self, weights: Weights, groups: Mapping[str, list[str]]
    ) -> list[Contribution]:
        """For each expert, and for each group of them."""
        if not len(self._users):
            return []
        values = np.array([weights.get(name, 0) for name in self._names])
        for name, (base, shift) in self._shifts.items():
            values[self._names.index(base)] += weights[name] * shift
        total = self._logit.scores(values)
        whole = self._ndcg(total)
        firsts = self._logit.starts[:-1]
        counts = np.diff(self._logit.starts)
        centred = total - (np.add.reduceat(total, firsts) / counts).repeat(counts)
        spread = np.add.reduceat(centred**2, firsts).clip(1e-20)
        sets = {name: [name] for name in self._weighing.experts if name in weights}
        found = []
        for label, names in (sets | {f"all {g}": x for g, x in groups.items()}).items():
            is_own = np.isin(range(len(values)), [n for x in names for n in self._columns_of(x)])
            part = self._logit.scores(values * is_own)
            share = (np.add.reduceat(part * centred, firsts) / spread).mean()
            found.append(Contribution(label, 100 * float(share), whole - self._ndcg(total - part)))
        return found

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray]:
        return self._logit.solved(start=self._logit.prior)

    def _design(self, user: np.ndarray, item: np.ndarray, linked: np.ndarray) -> Tensor:
        weighing = self._weighing
        context = weighing.context
        ones = weighing.data.log.ones
        places = sparse.csr_array((np.arange(ones.nnz) + 1, ones.indices, ones.indptr), ones.shape)
        place = places[user, item] - 1 if len(user) else np.zeros(0, int)
        members = {OWN: place >= 0, UNSOLD: context.is_unsold[item]}
        members = {name: x for name, x in members.items() if x.any()}
        conditions = {USERS_ROWS: context.of_users[user], ITEMS_ROWS: context.of_items[item]}
        self._names = list(weighing.experts)
        blocks = [linked]
        for condition, x in (conditions | members).items():
            self._names += [weight_name(condition, name) for name in weighing.experts]
            blocks.append(linked * x.astype(np.float32)[:, None])
        # A group's signals turn about their mean, so that they do not move its level.
        self._shifts: dict[str, tuple[str, float]] = {}
        if signals := weighing.signals:
            columns = {name: of_item[item] for name, of_item in signals.of_items.items()}
            if UNSOLD in members:
                columns[weight_name(UNSOLD, "base")] = members[UNSOLD]
            for signal, of_pair in signals.of_own_items.items() if OWN in members else ():
                name = weight_name(OWN, signal)
                shift = 0.0
                if signal != "base" and not self._prior(name):
                    shift = float(of_pair[place[members[OWN]]].mean())
                    self._shifts[name] = weight_name(OWN, "base"), shift
                columns[name] = members[OWN] * (of_pair[place] - shift)
            self._names += columns
            blocks.append(np.stack([*columns.values()], 1, dtype=np.float32))
        return torch.from_numpy(np.concatenate(blocks, 1))

    def _columns_of(self, expert: str) -> list[int]:
        conditions = (USERS_ROWS, ITEMS_ROWS, OWN, UNSOLD)
        names = {expert, *(weight_name(condition, expert) for condition in conditions)}
        return [column for column, name in enumerate(self._names) if name in names]

    def _prior(self, name: str) -> float:
        if name in self._weighing.experts:
            return TASTE_PRIOR / len(self._weighing.experts)
        return COUNT_PRIOR if " count, " in name else 0

    def _penalty(self, name: str) -> float:
        if name in self._weighing.experts:
            return PENALTY
        if name.partition(": ")[2] in self._weighing.experts:
            return CONTEXT_PENALTY
        return BASE_PENALTY if name.endswith(": base") else SIGNAL_PENALTY

    def _ndcg(self, scores: np.ndarray) -> float:
        """In percent, with the ranking confined to the candidates."""
        starts = self._logit.starts
        hits = np.flatnonzero(self._is_hit)
        owners = np.searchsorted(starts, hits, side="right") - 1
        pairs = zip(hits, starts[owners], starts[owners + 1], strict=True)
        ranks = np.array([np.count_nonzero(scores[a:b] > scores[hit]) for hit, a, b in pairs])
        discounts = 1 / np.log2(np.arange(CUTOFF) + 2)
        ideal = discounts.cumsum()[np.minimum(self._sizes[self._users[owners]], CUTOFF) - 1]
        return 100 * float(((ranks < CUTOFF) / np.log2(ranks + 2) / ideal).sum()) / self._seen_users


@dataclass(frozen=True)
class ByFold(Scorer, saved_as="ByFold"):
    """Known users are dealt to the scorers in turn."""

    scorers: list[Scorer]

    @property
    def reads_order(self) -> bool:
        return any(scorer.reads_order for scorer in self.scorers)

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        out = torch.empty(history.shape)
        for fold, scorer in enumerate(self.scorers):
            if len(own := np.flatnonzero(users % len(self.scorers) == fold)):
                out[own] = scorer.scores(users[own], history[own])
        return out
