"""LightGCN (He et al., 2020): ID tables averaged over the interaction graph."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from pipeline.kernels.graph import light_convolution
from pipeline.kernels.rows import take
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import Start, id_table
from pipeline.models.common.losses import Penalty, bpr, penalty
from pipeline.settings import Space


class LightGCNConfig(TrainedConfig):
    layers: int = Field(3, ge=1)
    penalty: Penalty = "squared"
    init: Start = "spectral"

    space: ClassVar[Space] = TrainedConfig.space | {"layers": [1, 2, 3, 4]}


class LightGCN(TrainedModel):
    config: LightGCNConfig
    most_steps = 16

    def __init__(self, config: LightGCNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors, config.init)

    def forward(self, nodes: Nodes) -> Tensor:
        graph = self.data.normalized_adjacency
        return light_convolution(graph, self.ids, self.config.layers, nodes.index)

    def loss(self, batch: Batch) -> Tensor:
        size = penalty(self.config.penalty, take(self.ids, batch.index), batch)
        return bpr(self(batch), batch) + self.config.regularization * size
