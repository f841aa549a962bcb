"""Blend's experts for what follows what, and for what is recent."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from pipeline.kernels.item_weights import pruned_product
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import LowRank, SameForAll, Scorer, SparseWeights

STEPS = 8
STEP_DECAY = 0.75
KEEP = 200
NEAR = 50
RANK = 96
LATELY = 0.98
# Each with the end of its experts' names.
DECAYS: dict[float, str] = {1: "", LATELY: ", lately", 0.7: ", recent", 0.2: ", last"}


class Order:
    def __init__(self, data: TrainingData) -> None:
        self._data = data

    def forward(self) -> Scorer:
        return SparseWeights(self._damped(self._counts))

    def backward(self) -> Scorer:
        return SparseWeights(self._damped(self._counts.T))

    def two_hops(self) -> Scorer:
        return self.before(self._near)

    def before(self, graph: sparse.csr_array) -> Scorer:
        return SparseWeights(pruned_product(graph, self._near, KEEP))

    def after(self, graph: sparse.csr_array) -> Scorer:
        return SparseWeights(pruned_product(self._near, graph, KEEP))

    def recent_popularity(self) -> Scorer:
        return SameForAll(torch.tensor(self._data.recent_degrees**0.7))

    @cached_property
    def _counts(self) -> sparse.csr_array:
        """Each pair (i, then j) adds STEP_DECAY^(steps between them)."""
        users, items = self._data.sequences
        total = sparse.csr_array((self._data.items, self._data.items))
        for step in range(1, STEPS + 1):
            same = users[:-step] == users[step:]
            pairs = items[:-step][same], items[step:][same]
            weights = np.full(same.sum(), STEP_DECAY ** (step - 1))
            total += sparse.csr_array((weights, pairs), total.shape)
        return total

    @cached_property
    def _near(self) -> sparse.csr_array:
        return self._damped(self._counts + 0.6 * self._counts.T, NEAR)

    def _damped(self, x: sparse.sparray, keep: int = KEEP) -> sparse.csr_array:
        d = np.maximum(self._data.item_degrees, 1)
        by_row = sparse.diags_array(d**-0.5, format="csr")
        return pruned_product(by_row, (x * d**-0.2).tocsr(), keep)


def with_decay(build: Callable[[], Scorer], decay: float) -> Scorer:
    expert = build()
    if isinstance(expert, LowRank):  # Its strongest directions come last.
        return LowRank(
            expert.left[:, -RANK:].contiguous(), expert.right[-RANK:].contiguous(), decay
        )
    assert isinstance(expert, SparseWeights)
    return replace(expert, decay=decay)
