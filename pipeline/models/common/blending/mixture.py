"""A weighted sum of experts, with its weights and exponents fitted on validation."""

import copy
import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor

from pipeline.kernels.adam import Adam
from pipeline.kernels.backend import view
from pipeline.kernels.cpu.mixture import CUTOFF, gradients
from pipeline.kernels.item_weights import product_at
from pipeline.kernels.ranking import row_blocks, top_k
from pipeline.models.common.data import TrainingData
from pipeline.models.common.fits import Contribution
from pipeline.models.common.scorers import Scorer, WeightedSum, ones_like
from pipeline.settings import Settings

CANDIDATES = 200
FOLDS = 3
_SCALE_USERS = 500
# Scores looked at in one pass over the validation users, which bounds a pass on large data.
_MOST_SCORES = 4e8
MOST_USERS = 25_000
_STEPS = 30
_RATE = 0.2
# A fold's weights only stand in for the real ones, so each of their steps looks at a sample.
_FOLD_USERS = 1500
# What a squared change of log weight, and of each exponent, costs in summed nDCG.
_PRIOR = (0.15, 1.5, 1.5)


# By group, the names of its experts.
Groups = Mapping[str, list[str]]


class Term(Settings):
    """weight · (1 + d_u)^user_exponent · (1 + d_i)^item_exponent · score / deviation."""

    weight: float = Field(1, ge=0)
    user_exponent: float = -0.5
    item_exponent: float = 0


@dataclass(frozen=True)
class Candidates:
    """The best items of the users who have a validation item among them."""

    scores: Tensor
    """experts x users x candidates, divided by each expert's deviation."""
    user_logs: Tensor
    items: Tensor
    logs_by_item: Tensor
    folds: Tensor
    """Each user's."""
    hits: Tensor
    """users x candidates: 1 / ideal DCG at a validation item, else 0."""
    users: int
    """How many were looked at, those without a hit included."""

    @cached_property
    def item_logs(self) -> Tensor:
        return self.logs_by_item[self.items]

    def slopes(self, parameters: Tensor, rows: Tensor) -> Tensor:
        """Of these users' summed smooth nDCG, in each of the parameters."""
        log_weight, user_exponent, item_exponent = parameters.T
        user_logs = self.user_logs[rows]
        out = torch.empty(len(rows), len(parameters), 2)
        out[..., 0] = (log_weight + user_exponent * user_logs).exp()
        factors = (item_exponent[:, None] * self.logs_by_item).exp()
        given = rows, self.scores, self.items, self.hits, factors, self.item_logs, out
        gradients(*map(view, given))
        return torch.stack([out[..., 0], out[..., 0] * user_logs, out[..., 1]], 2).sum(0)

    def parts(self, parameters: Tensor) -> Tensor:
        """Like `scores`. A row of `parameters` is a log weight and the two exponents."""
        log_weight, user_exponent, item_exponent = parameters.T[..., None]
        by_user = (log_weight + user_exponent * self.user_logs.T).exp()[..., None]
        return by_user * self.scores * (item_exponent * self.logs_by_item).exp()[:, self.items]

    def parts_of(self, terms: Mapping[str, Term]) -> Tensor:
        return self.parts(_as_parameters(terms))

    def ndcg(self, terms: Mapping[str, Term]) -> float:
        """In percent, with the ranking confined to the candidates."""
        return self._ndcg(self.parts_of(terms).sum(0))

    def shares(self, terms: Mapping[str, Term], groups: Groups) -> dict[str, float]:
        """Each group's part of these groups' spread of scores."""
        parts = self.parts_of(terms)
        spreads = {
            group: float(parts[_places(terms, names)].sum(0).std(1).sum())
            for group, names in groups.items()
        }
        total = sum(spreads.values())
        return {g: x / total if total else 1 / len(groups) for g, x in spreads.items()}

    def contributions(self, terms: Mapping[str, Term], groups: Groups) -> list[Contribution]:
        """For each expert, and for each group of them."""
        parts = self.parts_of(terms)
        total = parts.sum(0)
        centred = total - total.mean(1, keepdim=True)
        whole = self._ndcg(total)
        spread = centred.square().sum(1).clamp(min=1e-20)
        sets = {name: [name] for name in terms} | {f"all {g}": x for g, x in groups.items()}
        found = []
        for label, names in sets.items():
            part = parts[_places(terms, names)].sum(0)
            share = float(((part * centred).sum(1) / spread).mean().nan_to_num())
            found.append(Contribution(label, 100 * share, whole - self._ndcg(total - part)))
        return found

    def _ndcg(self, scores: Tensor) -> float:
        top = top_k(scores, min(CUTOFF, self.hits.shape[1]))[0].clamp(min=0)
        discounts = 1 / torch.log2(torch.arange(top.shape[1]) + 2)
        return 100 * float((self.hits.gather(1, top) @ discounts).sum()) / self.users


# From fitted terms to those that stay.
Pruning = Callable[[dict[str, Term], Candidates], dict[str, Term]]


class Mixer:
    def __init__(
        self,
        experts: Mapping[str, Scorer],
        data: TrainingData,
        deadline: float = math.inf,
        masked: sparse.csr_array | None = None,
        finish: Callable[[WeightedSum], WeightedSum] = lambda mixture: mixture,
    ) -> None:
        """Near the deadline, fitting looks at fewer users and takes fewer steps.

        `masked` is what no candidate may be, if that is more than the data's own.
        """
        self._masked = data.masked if masked is None else masked
        self._finish = finish
        self._experts = dict(experts)
        self._data = data
        self._deadline = deadline
        self.started = time.perf_counter()
        self._item_logs = torch.tensor(data.item_degrees).log1p()
        self._user_logs = torch.tensor(np.diff(data.matrix.indptr)).log1p()
        users = sample(np.arange(data.users), min(_SCALE_USERS, int(2e7 / data.items) + 1))
        self._deviations = {
            name: float(expert.scores(users, data.shown_to(expert)[users]).std(1).mean()) or 1.0
            for name, expert in experts.items()
        }

    def scorer(self, terms: Mapping[str, Term]) -> WeightedSum:
        used = {name: term for name, term in terms.items() if term.weight > 0}
        item_factors = [
            term.weight / self._deviations[name] * (term.item_exponent * self._item_logs).exp()
            for name, term in used.items()
        ]
        mixture = WeightedSum(
            [self._experts[name] for name in used],
            [term.user_exponent for term in used.values()],
            torch.stack(item_factors),
        )
        return self._finish(mixture)

    def only(self, names: Collection[str]) -> "Mixer":
        fewer = copy.copy(self)
        fewer._experts = {name: x for name, x in self._experts.items() if name in names}
        return fewer

    def fit(
        self,
        validation: sparse.csr_array,
        start: Mapping[str, Term],
        rounds: int = 2,
        most_users: int = MOST_USERS,
    ) -> tuple[dict[str, Term], Candidates]:
        """Each round picks candidates with the terms so far, and refits on them."""
        terms = {name: start.get(name, Term()) for name in self._experts}
        for rounds_left in range(rounds, 0, -1):
            now = time.perf_counter()
            allowance = (self._deadline - now) / rounds_left
            candidates = self.candidates(validation, terms, now + 0.3 * allowance, most_users)
            if len(candidates.hits):
                terms = _maximise_ndcg(candidates, terms, None, now + 0.6 * allowance)
        return terms, candidates

    def crossed(
        self,
        candidates: Candidates,
        start: Mapping[str, Term],
        rounds: int = 3,
        prune: Pruning | None = None,
    ) -> "ByFold":
        """It scores each user by terms that were fitted on other users. `start` is unfitted."""
        scorers: list[Scorer] = []
        for fold in range(FOLDS):
            terms = {name: start.get(name, Term()) for name in self._experts}
            now = time.perf_counter()
            end = now + (self._deadline - now) / (FOLDS - fold)
            if (candidates.folds != fold).any():
                for _ in range(rounds):
                    terms = _maximise_ndcg(candidates, terms, fold, end)
            if prune:
                terms = prune(terms, candidates)
            scorers.append(self.scorer(terms))
        return ByFold(scorers)

    def candidates(
        self,
        validation: sparse.csr_array,
        terms: Mapping[str, Term],
        deadline: float = math.inf,
        most_users: int = MOST_USERS,
    ) -> Candidates:
        data = self._data
        sizes = np.diff(validation.indptr)
        users = sample(sizes.nonzero()[0], min(most_users, int(_MOST_SCORES / data.items) + 1))
        ideal = np.cumsum(1 / np.log2(np.arange(CUTOFF) + 2))[np.minimum(sizes, CUTOFF) - 1]
        mixture = self.scorer(terms)
        found = []
        listed = data.items if data.unlisted is None else int((~data.unlisted).sum())
        identity = sparse.eye_array(validation.shape[1], dtype=np.float32, format="csr")
        deviations = torch.tensor([self._deviations[name] for name in terms])[:, None, None]
        for block in row_blocks(len(users), 8 * CANDIDATES, torch.device("cpu")):
            some = users[block]
            history = data.shown_to(mixture)[users[block]]
            count = min(CANDIDATES, listed)
            items = torch.tensor(
                mixture.rank(some, history, self._masked[some], count, data.unlisted).items
            )
            real = items >= 0
            items = items.clamp(min=0)
            parts = [self._experts[name].scores_at(some, history, items) for name in terms]
            wanted = product_at(ones_like(validation[some]), identity, items)
            hits = wanted * real / torch.tensor(ideal[some]).float()[:, None]
            kept = hits.any(1)
            scores = torch.stack(parts) * real / deviations
            found.append((scores[:, kept], torch.tensor(some)[kept], items[kept], hits[kept]))
            if time.perf_counter() > deadline:
                break
        every_score, *others = zip(*found, strict=True)
        who, items, hits = map(torch.cat, others)
        return Candidates(
            scores=torch.cat(every_score, 1),
            user_logs=self._user_logs[who, None],
            items=items,
            logs_by_item=self._item_logs,
            folds=who % FOLDS,
            hits=hits,
            users=block.stop,
        )


@dataclass(frozen=True)
class ByFold(Scorer, saved_as="ByFold"):
    """Known users are dealt to the scorers in turn."""

    scorers: list[Scorer]

    @property
    def reads_order(self) -> bool:
        return self.scorers[0].reads_order

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        out = torch.empty(history.shape)
        for fold, scorer in enumerate(self.scorers):
            if len(own := np.flatnonzero(users % len(self.scorers) == fold)):
                out[own] = scorer.scores(users[own], history[own])
        return out


def sample(values: np.ndarray, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(values)[:count]


def _places(terms: Mapping[str, Term], names: list[str]) -> list[int]:
    return [place for place, name in enumerate(terms) if name in names]


def _as_parameters(terms: Mapping[str, Term]) -> Tensor:
    rows = torch.tensor([[t.weight, t.user_exponent, t.item_exponent] for t in terms.values()])
    return torch.cat([rows[:, :1].log(), rows[:, 1:]], dim=1).float()


@torch.no_grad()
def _maximise_ndcg(
    candidates: Candidates, terms: dict[str, Term], without_fold: int | None, deadline: float
) -> dict[str, Term]:
    """By gradient ascent."""
    rows = (candidates.folds != (-1 if without_fold is None else without_fold)).nonzero()[:, 0]
    # Exponents turn about the mean degrees, so that they change an expert's shape, not its weight.
    pivot = torch.eye(3)
    start = _as_parameters(terms)
    pivot[1:, 0] = -torch.stack([candidates.user_logs.mean(), candidates.item_logs.mean()])
    change = torch.zeros_like(start, requires_grad=True)
    optimizer = Adam([change])
    parts = math.ceil(len(rows) / _FOLD_USERS)
    for step in range(_STEPS):
        if time.perf_counter() > deadline:
            break
        some = rows if without_fold is None else rows[step % parts :: parts]
        slopes = candidates.slopes(start + change @ pivot, some) @ pivot.T * (len(rows) / len(some))
        change.grad = 2 * change * torch.tensor(_PRIOR) - slopes
        optimizer.step(_RATE * (1 - step / _STEPS))
    return {
        name: Term(weight=math.exp(log), user_exponent=user, item_exponent=item)
        for name, (log, user, item) in zip(terms, (start + change @ pivot).tolist(), strict=True)
    }
