"""LightGCN-M (Elliot): LightGCN with projected features in place of the items' ID table."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from pipeline.kernels.graph import light_convolution
from pipeline.kernels.rows import normalize, take
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    projections,
    table,
)
from pipeline.models.common.losses import (
    bpr,
    squared,
)
from pipeline.settings import Space


class LightGCNMConfig(TrainedConfig):
    layers: int = Field(1, ge=1)

    space: ClassVar[Space] = TrainedConfig.space | {"layers": [1, 2, 3]}


class LightGCNM(TrainedModel):
    config: LightGCNMConfig
    uses_content = True

    def __init__(self, config: LightGCNMConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = table(data.users, config.factors)
        self.projections = projections(data.content, config.factors)

    def forward(self, nodes: Nodes) -> Tensor:
        items = torch.stack([normalize(project()) for project in self.projections.values()])
        x = torch.cat([self.ids, items.mean(0)])
        return light_convolution(self.data.normalized_adjacency, x, self.config.layers, nodes.index)

    def loss(self, batch: Batch) -> Tensor:
        z = self(batch)
        penalised = torch.cat([take(self.ids, batch.users), batch.split(z)[1]])
        return bpr(z, batch) + self.config.regularization * squared(penalised, batch)
