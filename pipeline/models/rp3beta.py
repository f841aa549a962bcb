"""RP3beta (Paudel et al., 2017): a random walk of three steps that discounts popular items."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from pipeline.kernels.item_weights import pruned_product
from pipeline.models.common.base import Choices, DirectModel
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import SparseWeights
from pipeline.settings import Range, Settings, Space, log_range


class RP3betaConfig(Settings):
    alpha: float = Field(0.6, ge=0)
    beta: float = Field(0.3, ge=0)
    neighbours: int = Field(300, ge=1)

    space: ClassVar[Space] = {
        "alpha": Range(low=0.0, high=1.2),
        "beta": Range(low=0.0, high=0.9),
        "neighbours": log_range(30, 1000),
    }


class RP3beta(DirectModel):
    """W = (D_I⁻¹ Rᵀ)^α (D_U⁻¹ R)^α D_I^-β, with powers taken entry by entry."""

    config: RP3betaConfig
    uses_seed = False

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        return {
            "beta": [0, 0.15, 0.3, 0.45, 0.6, 0.75],
            "alpha": [0.2, 0.4, 0.6, 0.8, 1],
            "neighbours": [30, 100, 300, 1000],
        }

    def fit(self) -> SparseWeights:
        r = self.data.matrix
        alpha = self.config.alpha
        d = np.maximum(self.data.item_degrees, 1)
        from_users = sparse.csr_array(r * np.maximum(r.sum(1), 1)[:, None] ** -alpha)
        scales = (d**-alpha, d**-self.config.beta)
        keep = self.config.neighbours
        return SparseWeights(pruned_product(r.T.tocsr(), from_users, keep, scales, diagonal=False))
