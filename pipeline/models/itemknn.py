"""ItemKNN (Sarwar et al., 2001): items that are bought by the same people."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from pipeline.kernels.item_weights import pruned_product
from pipeline.models.common.base import Choices, DirectModel
from pipeline.models.common.data import TrainingData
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
    uses_seed = False

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        return {"neighbours": [10, 20, 40, 100, 300, 1000], "shrinkage": [0, 10, 30, 100, 300]}

    def fit(self) -> SparseWeights:
        rated = self.config.use_ratings and self.data.ratings is not None
        r = sparse.csr_array(self.data.ratings if rated else self.data.matrix)
        lengths = np.sqrt(r.power(2).sum(0))
        columns = pruned_product(
            r.T.tocsr(),
            r,
            keep=self.config.neighbours,
            scales=(lengths, lengths),
            shrinkage=self.config.shrinkage,
        )
        return SparseWeights(columns.T.tocsr(), uses_ratings=rated)
