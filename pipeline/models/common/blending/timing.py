"""Fit the weights of Blend's second stage: a multinomial logit over each user's candidates."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import optimize, sparse
from torch import Tensor

from pipeline.kernels.ranking import row_blocks, top_k
from pipeline.models.common.blending.clock import OWN, UNSOLD, Signals, standardised
from pipeline.models.common.blending.mixture import FOLDS, sample
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Scorer, ones_like

BY_TASTE = 100
BEST_SELLERS = 30
NEVER_TAKEN = 50
OWN_ITEMS = 200
MOST_USERS = 3000
MOST_SCORES = 2e8
# What a squared step from the prior costs. Few hits leave the weights near it, and many free them.
MOST_PENALTY = 20
LEAST_PENALTY = 2
FEW_HITS = 300
# The prior trusts the first stage, and that a user returns to an item a little.
TASTE_PRIOR = 1.0
COUNT_PRIOR = 0.1
# These may move further.
TASTE_REACH = 2
BASE_REACH = 8


class Timing:
    def __init__(
        self,
        tastes: Mapping[str, Scorer],
        signals: Signals,
        data: TrainingData,
        validation: sparse.csr_array,
    ) -> None:
        self._tastes = tastes
        self._signals = signals
        self._data = data
        sizes = np.diff(validation.indptr)
        users = sample(sizes.nonzero()[0], min(MOST_USERS, int(MOST_SCORES / data.items) + 1))
        wanted = ones_like(validation)[:, : data.items]
        blocks = row_blocks(len(users), data.items, torch.device("cpu"))
        found = [self._candidates(users[block], wanted) for block in blocks]
        user, item, hits, *values = map(np.concatenate, zip(*found, strict=True))
        self._user = user
        # A user with many rows says more, but not in proportion.
        self._hits = hits / np.sqrt(sizes[user])
        self._design(user, item, dict(zip(tastes, values, strict=True)))

    def fit(self, without_fold: int | None = None) -> dict[str, float]:
        """The most likely weights, with one fold's users left out or with none."""
        rows = self._user % FOLDS != without_fold
        weights = self._prior
        if rows.any():
            logit = _Logit(self._x[rows] * self._reach, self._x[rows] @ self._prior)
            weights = self._prior + self._reach * logit.fit(self._user[rows], self._hits[rows])
        found = dict(zip(self._names, weights.tolist(), strict=True))
        for name, shift in self._shifts.items():
            found[f"{name.partition(':')[0]}: base"] -= found[name] * shift
        return found

    def _candidates(self, users: np.ndarray, wanted: sparse.csr_array) -> list[np.ndarray]:
        """User, item, whether it is a hit, and each taste. Users without a hit say nothing."""
        data = self._data
        history = data.shown_to(self._tastes["taste"])[users]
        tastes = {name: standardised(x.scores(users, history)) for name, x in self._tastes.items()}
        own = data.matrix[users]
        is_unsold = torch.from_numpy(self._signals.is_unsold)
        selling = torch.tensor(self._signals.of_items["sales, 1/50"], dtype=torch.float32)
        recency = torch.from_numpy(-data.order[users].toarray())
        recency[recency == 0] = -torch.inf
        lists = [
            top_k(tastes["taste"].clone(), BY_TASTE, own, is_unsold),
            top_k(selling.repeat(len(users), 1), BEST_SELLERS, own, is_unsold),
            top_k(tastes.get("content", tastes["taste"]).clone(), NEVER_TAKEN, None, ~is_unsold),
            top_k(recency, OWN_ITEMS, data.masked[users]),
        ]
        is_candidate = torch.zeros(len(users), data.items + 1, dtype=torch.bool)
        for items, scores in lists:
            is_candidate.scatter_(1, items.where(scores > -torch.inf, data.items), True)
        hits = torch.from_numpy(wanted[users].toarray()) * is_candidate[:, :-1]
        row, item = (is_candidate[:, :-1] & hits.any(1, keepdim=True)).nonzero().T
        columns: list[Tensor] = [item, hits[row, item], *(x[row, item] for x in tastes.values())]
        return [users[row.numpy()], *(x.numpy() for x in columns)]

    def _design(self, user: np.ndarray, item: np.ndarray, tastes: dict[str, np.ndarray]) -> None:
        signals = self._signals
        ones = signals.events.ones
        places = sparse.csr_array(
            (np.arange(1, ones.nnz + 1), ones.indices, ones.indptr), ones.shape
        )
        place = places[user, item] - 1 if len(user) else np.zeros(0, int)
        groups = {
            OWN: (place >= 0, tastes | {n: x[place] for n, x in signals.of_own_items.items()}),
            UNSOLD: (signals.is_unsold[item], tastes | {"base": np.ones(len(item))}),
        }
        columns = tastes | {name: x[item] for name, x in signals.of_items.items()}
        # A group's signals turn about their mean, so that they do not move its level.
        self._shifts = {}
        for group, (is_member, own) in groups.items():
            for signal, x in own.items():
                name = f"{group}: {signal}"
                if signal != "base" and not _prior(name) and is_member.any():
                    self._shifts[name] = float(x[is_member].mean())
                columns[name] = is_member * (x - self._shifts.get(name, 0))
        self._names = list(columns)
        self._x = np.stack([*columns.values()], 1, dtype=np.float32)
        self._prior = np.array([*map(_prior, columns)], np.float32)
        self._reach = np.array([*map(_reach, columns)], np.float32)


def _prior(name: str) -> float:
    if name == "taste":
        return TASTE_PRIOR
    return COUNT_PRIOR if " count, " in name else 0


def _reach(name: str) -> float:
    if name == "taste":
        return TASTE_REACH
    return BASE_REACH if name.endswith(": base") else 1


class _Logit:
    """-Σ hits · log softmax(offset + x w) + penalty · ‖w‖², with a softmax for each user."""

    def __init__(self, x: np.ndarray, offset: np.ndarray) -> None:
        self._x = torch.from_numpy(x)
        self._offset = torch.from_numpy(offset).double()

    def fit(self, user: np.ndarray, hits: np.ndarray) -> np.ndarray:
        self._group = torch.from_numpy(np.unique(user, return_inverse=True)[1])
        self._hits = torch.from_numpy(hits).double()
        self._totals = self._sums(self._hits)
        self._penalty = max(LEAST_PENALTY, MOST_PENALTY * min(1, FEW_HITS / float(hits.sum())))
        start = np.zeros(self._x.shape[1])
        options = {"gtol": 1e-3 * float(self._totals.sum()) + 1e-3, "maxiter": 30}
        return optimize.minimize(
            self._loss, start, jac=True, hess=self._hessian, method="trust-exact", options=options
        ).x

    def _sums(self, values: Tensor) -> Tensor:
        out = values.new_zeros(int(self._group.max()) + 1, *values.shape[1:])
        return out.index_add_(0, self._group, values)

    def _shares(self, weights: np.ndarray) -> Tensor:
        scores = self._offset + self._x @ torch.tensor(weights, dtype=torch.float32)
        odds = (scores - scores.max()).exp().clamp(min=1e-300)
        return odds / self._sums(odds)[self._group]

    def _loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        shares = self._shares(weights)
        excess = shares * self._totals[self._group] - self._hits
        loss = -float(self._hits @ shares.log()) + self._penalty * float(weights @ weights)
        return loss, (excess.float() @ self._x).numpy() + 2 * self._penalty * weights

    def _hessian(self, weights: np.ndarray) -> np.ndarray:
        shares = self._shares(weights).float()[:, None]
        centred = self._x - self._sums(shares * self._x)[self._group]
        centred *= (shares * self._totals.float()[self._group, None]).sqrt()
        return (centred.T @ centred).double().numpy() + 2 * self._penalty * np.eye(len(weights))
