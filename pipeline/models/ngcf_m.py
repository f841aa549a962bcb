"""NGCF-M (Elliot): the mean of NGCF's layers, plus VBPR's content term."""

import torch
from torch import Tensor

from pipeline.kernels.rows import normalize, take
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    Projection,
    joined_features,
    table,
)
from pipeline.models.common.losses import (
    bpr,
    squared,
)
from pipeline.models.ngcf import NGCF, NGCFConfig


class NGCFM(NGCF):
    """s(u, i) = z_u · z_i + θ_u · n(Lin(f_i))."""

    uses_content = True

    def __init__(self, config: NGCFConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.tastes = table(data.users, config.factors)
        self.projection = Projection(joined_features(data.content), config.factors)

    def _parts(self, nodes: Nodes) -> tuple[Tensor, Tensor, Tensor]:
        z = torch.stack(self.layer_outputs(nodes)).mean(0)
        theta = take(self.tastes, nodes.users)
        content = torch.cat([theta, normalize(self.projection(nodes.items))])
        return torch.cat([z, content], dim=1), z, theta

    def forward(self, nodes: Nodes) -> Tensor:
        return self._parts(nodes)[0]

    def loss(self, batch: Batch) -> Tensor:
        joined, z, theta = self._parts(batch)
        size = squared(z, batch) + squared(theta, batch)
        return bpr(joined, batch) + self.config.regularization * size
