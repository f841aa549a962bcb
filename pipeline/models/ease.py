"""EASE (Steck, 2019): a ridge regression of each item on all the others, in closed form."""

from typing import ClassVar

import torch
from pydantic import Field

from pipeline.kernels.ranking import row_blocks
from pipeline.models.common.base import DirectModel
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import DenseWeights
from pipeline.settings import Settings, Space, log_range


class EaseConfig(Settings):
    regularization: float = Field(300, gt=0)

    space: ClassVar[Space] = {"regularization": log_range(10.0, 3000.0)}


class Ease(DirectModel):
    """With P = (RᵀR + λI)⁻¹, the weights are B = -P / diag(P), with a zero diagonal."""

    config: EaseConfig
    uses_seed = False

    @classmethod
    def bytes_needed(cls, config: EaseConfig, data: TrainingData) -> int:
        return 2 * 4 * data.items**2

    def fit(self) -> DenseWeights:
        r, by_item, items = self.data.matrix, self.data.matrix.T.tocsr(), self.data.items
        p = torch.empty(items, items)
        for block in row_blocks(items, items, p.device):
            p[block] = torch.from_numpy((by_item[block] @ r).toarray())
        p.diagonal().add_(self.config.regularization)
        p = torch.linalg.cholesky(p)
        # P is symmetric, so its column-major result is read as row-major without a copy.
        p = torch.cholesky_inverse(p).T.contiguous()
        return DenseWeights(p.div_(-p.diagonal()).fill_diagonal_(0))
