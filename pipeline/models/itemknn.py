"""ItemKNN (Sarwar et al., 2001): items that are bought by the same people."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from scipy import sparse

from pipeline.kernels.ranking import row_blocks, top_k
from pipeline.models.common.base import DirectModel
from pipeline.models.common.scorers import SparseWeights
from pipeline.settings import Settings, Space, log_range


class ItemKNNConfig(Settings):
    neighbours: int = Field(40, ge=1)
    shrinkage: float = Field(0, ge=0)
    """Added to the cosine's denominator, to distrust rare items."""
    use_ratings: bool = False
    """Stars in place of ones, where the data has them."""

    space: ClassVar[Space] = {"neighbours": log_range(10, 500), "shrinkage": [0, 3, 10, 30, 100]}


class ItemKNN(DirectModel):
    config: ItemKNNConfig

    def fit(self) -> SparseWeights:
        rated = self.config.use_ratings and self.data.ratings is not None
        r = sparse.csr_array(self.data.ratings if rated else self.data.matrix)
        by_item, lengths = r.T.tocsr(), np.sqrt(r.power(2).sum(0))
        columns = []
        for block in row_blocks(self.data.items, self.data.items, torch.device("cpu")):
            overlap = (by_item[block] @ r).tocoo()
            overlap.data /= (
                lengths[block][overlap.row] * lengths[overlap.col] + self.config.shrinkage
            )
            columns.append(self._strongest(overlap.toarray()))
        return SparseWeights(sparse.vstack(columns).T.tocsr(), uses_ratings=rated)

    def _strongest(self, cosines: np.ndarray) -> sparse.coo_array:
        items, best = (x.numpy() for x in top_k(torch.from_numpy(cosines), self.config.neighbours))
        kept = best > 0
        return sparse.coo_array((best[kept], (kept.nonzero()[0], items[kept])), cosines.shape)
