"""Blend's linear experts, built from co-occurrence and content neighbours."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.kernels.dense import linear
from pipeline.kernels.graph import Graph
from pipeline.kernels.item_weights import pruned_product
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import LowRank, SameForAll, Scorer, SparseWeights

RANKS = (32, 128)
_CPU = torch.device("cpu")


class Experts:
    def __init__(self, data: TrainingData, keep: int) -> None:
        """Each items x items matrix keeps its `keep` largest entries in a row."""
        self._data, self._keep = data, keep
        self._degrees = d = np.maximum(data.item_degrees, 1)
        n = _scaled_rows(data.matrix, np.maximum(data.matrix.sum(1), 1) ** -0.5)

        def weights(x: sparse.coo_array) -> np.ndarray:
            return (x.row != x.col) * x.data * (d**-0.5)[x.row] * (d**-0.2)[x.col]

        self._w = pruned_product(n.T.tocsr(), n, keep, weights)

    def graphs(self, neighbours: int) -> dict[str, sparse.csr_array]:
        """S_m: symmetric, unweighted, without self-edges, and normalised."""
        graphs = {}
        for modality in self._data.content.modalities:
            items = self._data.content.neighbours(modality, neighbours)[0].cpu().numpy()
            sources, place = np.nonzero(items != np.arange(len(items))[:, None])
            entries = np.ones(len(sources), np.float32), (sources, items[sources, place])
            a = sparse.csr_array(entries, (len(items), len(items)))
            graphs[modality] = Graph.from_scipy(a.maximum(a.T), _CPU).sym_normalized().to_scipy()
        return graphs

    def behaviour(self) -> dict[str, Scorer]:
        return {
            "co-occurrence": SparseWeights(self._w),
            "popularity": SameForAll(torch.tensor(self._degrees**0.7)),
        }

    def content(self, modality: str, s: sparse.csr_array) -> dict[str, Scorer]:
        two_hops = s + pruned_product(s, s, self._keep)
        return {
            modality: SparseWeights(sparse.csr_array(two_hops * self._degrees**0.4)),
            f"{modality}, then co-occurrence": SparseWeights(
                pruned_product(s, self._w, self._keep)
            ),
            f"co-occurrence, then {modality}": SparseWeights(
                pruned_product(self._w, s, self._keep)
            ),
        }

    def spectral(
        self, graphs: Mapping[str, sparse.csr_array], shares: Mapping[str, float]
    ) -> dict[str, Scorer]:
        """From the top singular vectors of R K, which is applied as a product and never formed."""
        empty = sparse.csr_array(self._w.shape)
        c = Graph.from_scipy(sum((shares[m] * s for m, s in graphs.items()), empty), _CPU)
        r, rt = (Graph.from_scipy(x, _CPU) for x in (self._data.matrix, self._data.matrix.T))

        def k(x: Tensor) -> Tensor:
            return x + 0.5 * (c @ (x + 0.5 * (c @ x)))

        rows = (r @ k(torch.ones(self._data.items, 1))).clamp(min=1e-9).rsqrt()
        d = k(rt @ rows).clamp(min=0.1)

        def gram(x: Tensor) -> Tensor:
            return d.rsqrt() * k(rt @ (rows**2 * (r @ k(d.rsqrt() * x))))

        size = (self._data.items, min(self._data.items, max(RANKS) + 64))
        basis = torch.randn(size, generator=torch.Generator().manual_seed(0))
        for _ in range(8):
            basis = torch.linalg.qr(gram(gram(basis))).Q
        values, vectors = torch.linalg.eigh(basis.T @ gram(basis))
        q = linear(basis, vectors.flip(1))
        left, right = k(d**-0.4 * q) * values.flip(0), q.T * torch.tensor(self._degrees).sqrt()
        return {
            f"spectral, rank {rank}": LowRank(
                left[:, :rank].contiguous(), right[:rank].contiguous()
            )
            for rank in RANKS
        }


def _scaled_rows(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(matrix * factors[:, None], dtype=np.float32)
