"""VBPR (He and McAuley, 2016): factorisation plus each user's taste for projected features."""

import torch
from pydantic import Field
from torch import Tensor

from pipeline.kernels.rows import normalize, take
from pipeline.models.common.base import Choices, TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import Projection, id_table, joined_features, table
from pipeline.models.common.losses import Penalty, bpr, frobenius, squared


class VBPRConfig(TrainedConfig):
    regularization: float = Field(0.05, ge=0)
    penalty: Penalty = "squared"


class VBPR(TrainedModel):
    """s(u, i) = e_u · e_i + θ_u · n(Lin(f_i))."""

    config: VBPRConfig
    uses_content = True

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        return {"regularization": [0.002, 0.01, 0.05]}

    def __init__(self, config: VBPRConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors)
        self.tastes = table(data.users, config.factors)
        self.projection = Projection(joined_features(data.content), config.factors)

    def _parts(self, nodes: Nodes) -> tuple[Tensor, Tensor, Tensor]:
        e = take(self.ids, nodes.index)
        theta = take(self.tastes, nodes.users)
        content = torch.cat([theta, normalize(self.projection(nodes.items))])
        return torch.cat([e, content], dim=1), e, theta

    def forward(self, nodes: Nodes) -> Tensor:
        return self._parts(nodes)[0]

    def loss(self, batch: Batch) -> Tensor:
        z, e, theta = self._parts(batch)
        if self.config.penalty == "squared":
            size = squared(e, batch) + squared(theta, batch)
        else:
            size = frobenius(z, batch)
        return bpr(z, batch) + self.config.regularization * size
