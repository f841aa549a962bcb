"""Blend's linear experts, built from co-occurrence and content neighbours."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.kernels.backend import own_random_state
from pipeline.kernels.dense import linear
from pipeline.kernels.graph import Graph
from pipeline.kernels.item_weights import pruned_product
from pipeline.models.common.closed_forms import (
    alternating_least_squares,
    ease_weights,
    gram,
    pruned,
    ridge_factors,
)
from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import LowRank, SameForAll, Scorer, SparseWeights

RANKS = (32, 128)
# EASE's cost is cubic, so it keeps to the most taken items.
EASE_ITEMS = 6000
EASE_PENALTY = 300
RIDGE_RANK = 256
RIDGE_PENALTY = 3
FACTORS = 128
UNOBSERVED_WEIGHT = 0.3
FACTOR_PENALTY = 0.01
ITERATIONS = 8
_CPU = torch.device("cpu")


class Experts:
    def __init__(self, data: TrainingData, keep: int) -> None:
        """Each items x items matrix keeps its `keep` largest entries in a row."""
        self._data = data
        self._keep = keep
        self._degrees = d = np.maximum(data.item_degrees, 1)
        n = _scaled_rows(data.matrix, np.maximum(data.matrix.sum(1), 1) ** -0.5)
        self._w = pruned_product(n.T.tocsr(), n, keep, (d**-0.5, d**-0.2), diagonal=False)

    def graphs(self, neighbours: int) -> dict[str, sparse.csr_array]:
        content = self._data.content
        return {m: symmetric_graph(content, m, neighbours) for m in content.modalities}

    def co_occurrence(self) -> Scorer:
        return SparseWeights(self._w)

    def popularity(self) -> Scorer:
        return SameForAll(torch.tensor(self._degrees**0.7))

    def near(self, s: sparse.csr_array) -> Scorer:
        return near(s, self._data, self._keep)

    def before(self, s: sparse.csr_array) -> Scorer:
        """A step in the graph, and then co-occurrence."""
        return SparseWeights(pruned_product(s, self._w, self._keep))

    def after(self, s: sparse.csr_array) -> Scorer:
        return SparseWeights(pruned_product(self._w, s, self._keep))

    def ridge(self, modality: str) -> Scorer:
        return ridge(self._data.content, modality, torch.tensor(self._data.item_degrees > 0))

    def ease(self, most_items: int = EASE_ITEMS) -> Scorer:
        head = np.sort(np.argsort(-self._degrees, kind="stable")[:most_items])
        weights = ease_weights(gram(self._data.matrix[:, head]), EASE_PENALTY)
        kept = pruned(weights, self._keep).tocoo()
        places = head.astype(np.int32)
        entries = kept.data, (places[kept.row], places[kept.col])
        return SparseWeights(sparse.csr_array(entries, self._w.shape))

    def ials(self) -> Scorer:
        """R Y (YᵀY + λ n I)⁻¹ Yᵀ: each user's factors as a linear map of their history."""
        with own_random_state(0, _CPU):
            _, y = alternating_least_squares(
                self._data.matrix,
                factors=FACTORS,
                alpha=UNOBSERVED_WEIGHT,
                regularization=FACTOR_PENALTY,
                iterations=ITERATIONS,
            )
        is_known = torch.tensor(self._data.item_degrees > 0)
        return LowRank(*ridge_factors(y, is_known, FACTOR_PENALTY * len(y)))

    def spectral(
        self, graphs: Mapping[str, sparse.csr_array], shares: Mapping[str, float], sweeps: int = 8
    ) -> dict[int, Scorer]:
        """From the top singular vectors of R K, which is applied as a product and never formed."""
        empty = sparse.csr_array(self._w.shape)
        c = Graph.from_scipy(sum((shares[m] * s for m, s in graphs.items()), empty), _CPU)
        r, rt = (Graph.from_scipy(x, _CPU) for x in (self._data.matrix, self._data.matrix.T))

        def k(x: Tensor) -> Tensor:
            return x + 0.5 * (c @ (x + 0.5 * (c @ x)))

        rows = (r @ k(torch.ones(self._data.items, 1))).clamp(min=1e-9).rsqrt()
        d = k(rt @ rows).clamp(min=0.1)

        def covariance(x: Tensor) -> Tensor:
            return d.rsqrt() * k(rt @ (rows**2 * (r @ k(d.rsqrt() * x))))

        size = (self._data.items, min(self._data.items, max(RANKS) + 64))
        basis = torch.randn(size, generator=torch.Generator().manual_seed(0))
        for _ in range(sweeps):
            basis = torch.linalg.qr(covariance(covariance(basis))).Q
        values, vectors = torch.linalg.eigh(basis.T @ covariance(basis))
        q = linear(basis, vectors.flip(1))
        left = k(d**-0.4 * q) * values.flip(0)
        right = q.T * torch.tensor(self._degrees).sqrt()
        return {
            rank: LowRank(left[:, :rank].contiguous(), right[:rank].contiguous()) for rank in RANKS
        }


def symmetric_graph(content: Content, modality: str, neighbours: int) -> sparse.csr_array:
    """S_m: unweighted, without self-edges, and normalised."""
    items = content.neighbours(modality, neighbours)[0].cpu().numpy()
    sources, place = np.nonzero(items != np.arange(len(items))[:, None])
    entries = np.ones(len(sources), np.float32), (sources, items[sources, place])
    a = sparse.csr_array(entries, (len(items), len(items)))
    return Graph.from_scipy(a.maximum(a.T), _CPU).sym_normalized().to_scipy()


def ridge(content: Content, modality: str, is_known: Tensor) -> LowRank:
    phi = content.kernel_features(modality)
    return LowRank(*ridge_factors(phi, is_known, RIDGE_PENALTY, RIDGE_RANK))


def near(s: sparse.csr_array, data: TrainingData, keep: int) -> Scorer:
    """R (S + S²) diag(d)^0.4."""
    two_hops = s + pruned_product(s, s, keep)
    return SparseWeights(sparse.csr_array(two_hops * np.maximum(data.item_degrees, 1) ** 0.4))


def _scaled_rows(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(matrix * factors[:, None], dtype=np.float32)
