"""Rank in folds, and make each fold's choices on the other folds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.evaluation.significance import Scores
from pipeline.kernels.ranking import top_k
from pipeline.training.metrics import HeldOut

FOLDS = 5
WEIGHTS = (0.1, 0.25, 0.6, 1.5, 4)
# Smaller gains, as a share of the score, are what noise earns by luck.
LEAST_GAIN = 0.005

# For each fold: scores of its users for its items.
Tables = list[Tensor]


class Fold(NamedTuple):
    held_out: HeldOut
    masked: sparse.csr_array | None = None
    first_item: int = 0


class Ranking(NamedTuple):
    tables: Tables
    parts: list[np.ndarray]
    """For each fold: each held-out row's part of the fold's score."""


@dataclass(frozen=True)
class Crossing:
    folds: Sequence[Fold]
    cutoff: int
    luck_counts: int = 1

    def scores(self, ranking: Ranking) -> Scores:
        """nDCG, as the mean over the folds."""
        each = [
            Scores(parts[None], users, items + fold.first_item, fold.held_out.shares)
            for fold, parts in zip(self.folds, ranking.parts, strict=True)
            for users, items in [fold.held_out.pairs]
        ]
        return Scores.mean_of(each)._replace(luck_counts=self.luck_counts)

    def best_of(self, options: Iterable[Tables], start: Ranking | None = None) -> Ranking:
        """Each fold takes the option that is best on the others, and the earliest on ties."""
        ranked = (Ranking(x, [*map(self._parts, self.folds, x)]) for x in options)
        chosen = start or next(ranked)
        best = _on_others(chosen) * (1 + (LEAST_GAIN if start else 0))
        for found in ranked:
            wins = _on_others(found) > best
            best = np.maximum(best, _on_others(found))
            taken = [(found if win else chosen, fold) for fold, win in enumerate(wins)]
            chosen = Ranking([x.tables[n] for x, n in taken], [x.parts[n] for x, n in taken])
        return chosen

    def add(self, base: Ranking, extra: Tables) -> Ranking:
        """With the weight that the other folds choose, which may be none."""
        pairs = list(zip(base.tables, extra, strict=True))
        sums = ([torch.add(x, y, alpha=weight) for x, y in pairs] for weight in WEIGHTS)
        found = self.best_of(sums, base)
        return found._replace(tables=[*map(standardised, found.tables)])

    def _parts(self, fold: Fold, table: Tensor) -> np.ndarray:
        # Masking overwrites the scores.
        scores = table if fold.masked is None else table.clone()
        lists = top_k(scores, self.cutoff, fold.masked)[0].numpy()
        return fold.held_out.per_row(fold.held_out.ranks(lists), f"ndcg@{self.cutoff}")


def standardised(table: Tensor) -> Tensor:
    """Each user's scores around 0, at unit length, so that weights mean the same everywhere."""
    return torch.nn.functional.normalize(table - table.mean(1, keepdim=True))


def _on_others(ranking: Ranking) -> np.ndarray:
    totals = np.array([parts.sum() for parts in ranking.parts])
    return (1 - np.eye(len(totals))) @ totals
