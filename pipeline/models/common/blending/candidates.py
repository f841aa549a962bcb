"""The items among which the logit has to find each validation user's hits."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from pipeline.kernels.item_weights import add_linked_
from pipeline.kernels.ranking import row_blocks, top_k
from pipeline.models.common.blending.taste import UNIT
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Scorer, ones_like

# Where users are few, each gets more candidates, and so has more hits among them.
FEWEST_BY_TASTE = 150
MOST_BY_TASTE = 600
BEST_SELLERS = 30
OWN_ITEMS = 150
# These keep the weights from favouring the items that are nobody's candidates.
AT_RANDOM = 30
# They bound the work of finding candidates, and the size of the fit.
MOST_SCORES = 2.5e9
MOST_CANDIDATES = 600_000


class Candidates(NamedTuple):
    """One entry for each. No held-out row helps to pick them, but a user needs a hit to stay."""

    user: np.ndarray
    item: np.ndarray
    is_hit: np.ndarray
    linked: np.ndarray
    """A column for each expert."""
    seen_users: int
    """Those without a hit included."""


def find_candidates(
    experts: Sequence[Scorer],
    data: TrainingData,
    validation: sparse.csr_array,
    selling: np.ndarray | None,
    deadline: float,
) -> Candidates:
    users = np.random.default_rng(0).permutation(np.diff(validation.indptr).nonzero()[0])
    users = users[: int(MOST_SCORES / data.items / len(experts)) + 1]
    by_taste = min(max(MOST_CANDIDATES // len(users), FEWEST_BY_TASTE), MOST_BY_TASTE)
    wanted = ones_like(validation)[:, : data.items].astype(bool)
    found = []
    for block in row_blocks(len(users), data.items * len(experts), torch.device("cpu")):
        some = users[block]
        taste = torch.zeros(len(some), data.items)
        alike = torch.ones(len(some)), torch.zeros(data.items)
        linked = [
            add_linked_(taste, expert.scores(some, data.shown_to(expert)[some]), *alike, UNIT)
            for expert in experts
        ]
        row, item = _picked(taste, some, data, by_taste, selling)
        is_hit = wanted[some].toarray()[row, item]
        stays = np.isin(row, row[is_hit])
        values = np.stack([x.numpy()[row[stays], item[stays]] for x in linked], 1)
        found.append((some[row[stays]], item[stays], is_hit[stays], values))
        if sum(len(x[0]) for x in found) > MOST_CANDIDATES or time.perf_counter() > deadline:
            break
    return Candidates._make([*map(np.concatenate, zip(*found, strict=True)), block.stop])


def _picked(
    taste: torch.Tensor,
    users: np.ndarray,
    data: TrainingData,
    by_taste: int,
    selling: np.ndarray | None,
) -> tuple[np.ndarray, ...]:
    """Rows and columns: the best by taste, sold or not, some at random, best-sellers, and own."""
    own = data.matrix[users]
    is_unsold = torch.from_numpy(data.item_degrees == 0)
    is_unlisted = torch.zeros_like(is_unsold) if data.unlisted is None else data.unlisted
    luck = np.random.default_rng(users).random(taste.shape, np.float32)
    lists = [
        top_k(taste.clone(), by_taste, own, is_unsold | is_unlisted),
        top_k(taste, by_taste // 3, None, ~is_unsold | is_unlisted),
        top_k(torch.from_numpy(luck), AT_RANDOM, own, is_unlisted),
    ]
    if selling is not None:
        sales = torch.tensor(selling, dtype=torch.float32).repeat(len(users), 1)
        lists.append(top_k(sales, BEST_SELLERS, own, is_unlisted))
    if data.masked.nnz < data.matrix.nnz:
        recency = torch.from_numpy(-data.order[users].toarray())
        recency[recency == 0] = -torch.inf
        lists.append(top_k(recency, OWN_ITEMS, data.masked[users], is_unlisted))
    # A short list is padded with -1, which falls into a spare column.
    is_picked = np.zeros((len(users), data.items + 1), bool)
    for items, scores in lists:
        np.put_along_axis(is_picked, items.where(scores > -torch.inf, -1).numpy(), True, 1)
    return is_picked[:, :-1].nonzero()
