"""The probe's two questions: who takes an item that is new, and who one that is known."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse

from pipeline.evaluation.probe.crossing import FOLDS, Crossing, Fold, Ranking, Tables, standardised
from pipeline.kernels.dense import linear
from pipeline.kernels.graph import Graph
from pipeline.models.common.blending.experts import Experts, near, ridge, symmetric_graph
from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Scorer
from pipeline.training.metrics import HeldOut

PENALTIES = (0.3, 1, 3, 10, 30)
NEIGHBOURS = 10
ROW_ENTRIES = 200
EASE_ITEMS = 1500
SPECTRAL_SWEEPS = 3
# Of users x items, over all folds. Beyond it, a sample of the users is scored.
MOST_SCORES = 40_000_000
_CPU = torch.device("cpu")


class NewItems:
    """Each fold's items are scored by a ridge regression on the others, among themselves."""

    base = None

    def __init__(self, r: sparse.csr_array, cutoff: int, groups: np.ndarray | None = None) -> None:
        """Items of one of the `groups` share a fold."""
        edges = np.linspace(0, r.shape[1], FOLDS + 1).astype(int)
        self._order = np.arange(r.shape[1])
        if groups is not None:
            self._order = np.argsort(groups, kind="stable")
            r = r[:, self._order].sorted_indices()
            edges[1:-1] = np.searchsorted(groups[self._order], groups[self._order][edges[1:-1]])
        self._items = [slice(*ends) for ends in pairwise(edges) if ends[0] < ends[1]]
        folds = [
            Fold(_sampled(r[:, own], own.stop - own.start), None, own.start) for own in self._items
        ]
        # Two items that resemble each other by luck each predict the other.
        self.crossing = Crossing(folds, cutoff, luck_counts=2)
        self._histories = [Graph.from_scipy(r[x.held_out.users], _CPU) for x in folds]

    def experts(self, content: Content, modality: str) -> list[Tables]:
        phi = content.kernel_features(modality)[self._order]
        sides = []
        whole = linear(phi.T, phi)
        for own, history in zip(self._items, self._histories, strict=True):
            known = phi.clone()
            known[own] = 0
            values, vectors = torch.linalg.eigh(whole - linear(phi[own].T, phi[own]))
            sides.append((history @ linear(known, vectors), values, linear(phi[own], vectors).T))
        options = (
            [linear(left, right / (values[:, None] + penalty)) for left, values, right in sides]
            for penalty in PENALTIES
        )
        return [[*map(standardised, self.crossing.best_of(options).tables)]]


class KnownItems:
    """Each fold's rows are scored from the others, by Blend's experts without content and with."""

    def __init__(self, r: sparse.csr_array, cutoff: int) -> None:
        dealt = np.random.default_rng(0).permutation(r.nnz) % FOLDS
        folds = []
        self._data: list[TrainingData] = []
        for fold in range(FOLDS):
            self._data.append(TrainingData(_kept(r, dealt != fold)))
            held_out = _sampled(_kept(r, dealt == fold), r.shape[1])
            folds.append(Fold(held_out, self._data[-1].matrix[held_out.users]))
        self.crossing = Crossing(folds, cutoff)
        builders = [Experts(data, ROW_ENTRIES) for data in self._data]
        first, *others = zip(*map(_of_behaviour, builders), strict=True)
        self.base: Ranking = self.crossing.best_of([self._tables(iter(first))])
        for experts in others:
            self.base = self.crossing.add(self.base, self._tables(iter(experts)))

    def experts(self, content: Content, modality: str) -> Iterator[Tables]:
        graph = symmetric_graph(content, modality, NEIGHBOURS)
        whole = ridge(content, modality, torch.ones(self._data[0].items, dtype=torch.bool))
        yield self._tables(whole for _ in self._data)
        yield self._tables(near(graph, data, ROW_ENTRIES) for data in self._data)

    def _tables(self, scorers: Iterator[Scorer]) -> Tables:
        return [
            standardised(scorer.scores(fold.held_out.users, data.matrix[fold.held_out.users]))
            for scorer, fold, data in zip(scorers, self.crossing.folds, self._data, strict=True)
        ]


def _of_behaviour(experts: Experts) -> list[Scorer]:
    spectral = experts.spectral(graphs={}, shares={}, sweeps=SPECTRAL_SWEEPS)[128]
    return [experts.co_occurrence(), experts.popularity(), experts.ease(EASE_ITEMS), spectral]


def _kept(r: sparse.csr_array, mask: np.ndarray) -> sparse.csr_array:
    part = sparse.csr_array((r.data * mask, r.indices, r.indptr), r.shape, copy=True)
    part.eliminate_zeros()
    return part


def _sampled(rows: sparse.csr_array, items: int) -> HeldOut:
    users = np.random.default_rng(rows.nnz).permutation(HeldOut(rows).users)
    is_kept = np.isin(np.arange(rows.shape[0]), users[: MOST_SCORES // (FOLDS * items)])
    return HeldOut(_kept(rows, is_kept.repeat(np.diff(rows.indptr))))
