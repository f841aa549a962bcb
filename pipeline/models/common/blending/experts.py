"""Blend's linear experts, built from co-occurrence and content neighbours."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.events import fading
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
# A list reads all of each low-rank expert, so a large catalogue gets lower ranks.
MOST_FACTOR_VALUES = 4_000_000
# EASE's cost is cubic, so it keeps to the most taken items.
EASE_ITEMS = 6000
EASE_PENALTY = 300
FADED_EASE_PENALTY = 100
# The half-life of a row in the faded matrix, as a share of the log's span.
FADING = 1 / 6
RIDGE_RANK = 256
RIDGE_PENALTY = 3
FACTORS = 128
UNOBSERVED_WEIGHT = 0.3
FACTOR_PENALTY = 0.01
ITERATIONS = 8
SWEEPS = 4
_CPU = torch.device("cpu")


class Experts:
    def __init__(self, data: TrainingData, keep: int) -> None:
        """Each items x items matrix keeps its `keep` largest entries in a row."""
        self._data = data
        self._keep = keep
        self._most_rank = max(RANKS[0], MOST_FACTOR_VALUES // data.items)
        self._degrees = d = np.maximum(data.item_degrees, 1)
        n = _scaled_rows(data.matrix, np.maximum(data.matrix.sum(1), 1) ** -0.5)
        self._w = pruned_product(n.T.tocsr(), n, keep, (d**-0.5, d**-0.2), diagonal=False)

    def graphs(self, neighbours: int) -> dict[str, sparse.csr_array]:
        content = self._data.content
        return {m: symmetric_graph(content, m, neighbours) for m in content.modalities}

    def shares(self, graphs: Mapping[str, sparse.csr_array]) -> dict[str, float]:
        """By how much co-occurrence lies on each graph's edges."""
        masses = {m: float(s.multiply(self._w).sum()) ** 3 + 1e-20 for m, s in graphs.items()}
        return {m: mass / sum(masses.values()) for m, mass in masses.items()}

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
        is_known = torch.tensor(self._data.item_degrees > 0)
        return ridge(self._data.content, modality, is_known, min(RIDGE_RANK, self._most_rank))

    def ease(self, most_items: int = EASE_ITEMS) -> Scorer:
        return self._ease(self._data.matrix, EASE_PENALTY, most_items)

    def faded_ease(self) -> Scorer:
        """What goes together now."""
        log = self._data.log
        ages = fading(log.ages, FADING * max(log.span, 1)).astype(np.float32)
        rows = sparse.csr_array((ages, (log["user"], log["item"])), log.shape).minimum(1)
        return self._ease(rows, FADED_EASE_PENALTY, EASE_ITEMS // 2)

    def _ease(self, rows: sparse.csr_array, penalty: float, most_items: int) -> Scorer:
        counts = rows.sum(0)
        head = np.sort(
            np.argsort(-counts, kind="stable")[: min(most_items, max(1, (counts > 0).sum()))]
        )
        weights = ease_weights(gram(rows[:, head]), penalty)
        kept = pruned(weights, self._keep).tocoo()
        places = head.astype(np.int32)
        entries = kept.data, (places[kept.row], places[kept.col])
        return SparseWeights(sparse.csr_array(entries, self._w.shape))

    def ials(self) -> Scorer:
        """R Y (YᵀY + λ n I)⁻¹ Yᵀ: each user's factors as a linear map of their history."""
        with own_random_state(0, _CPU):
            _, y = alternating_least_squares(
                self._data.matrix,
                factors=min(FACTORS, self._most_rank),
                alpha=UNOBSERVED_WEIGHT,
                regularization=FACTOR_PENALTY,
                iterations=ITERATIONS,
            )
        is_known = torch.tensor(self._data.item_degrees > 0)
        return LowRank(*ridge_factors(y, is_known, FACTOR_PENALTY * len(y)))

    def spectral(
        self,
        graphs: Mapping[str, sparse.csr_array],
        shares: Mapping[str, float],
        sweeps: int = SWEEPS,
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

        most = min(max(RANKS), self._most_rank)
        size = (self._data.items, min(self._data.items, most + most // 2))
        basis = torch.randn(size, generator=torch.Generator().manual_seed(0))
        for _ in range(sweeps):
            basis = torch.linalg.qr(covariance(covariance(basis))).Q
        values, vectors = torch.linalg.eigh(basis.T @ covariance(basis))
        q = linear(basis, vectors.flip(1)[:, :most])
        left = k(d**-0.4 * q) * values.flip(0)[:most]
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


def ridge(content: Content, modality: str, is_known: Tensor, rank: int = RIDGE_RANK) -> LowRank:
    phi = content.kernel_features(modality)
    return LowRank(*ridge_factors(phi, is_known, RIDGE_PENALTY, rank))


def near(s: sparse.csr_array, data: TrainingData, keep: int) -> Scorer:
    """R (S + S²) diag(d)^0.4."""
    two_hops = s + pruned_product(s, s, keep)
    return SparseWeights(sparse.csr_array(two_hops * np.maximum(data.item_degrees, 1) ** 0.4))


def _scaled_rows(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(matrix * factors[:, None], dtype=np.float32)
