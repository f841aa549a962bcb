"""NGCF (Wang et al., 2019): message passing with a learned layer at each hop."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from pipeline.kernels import noise
from pipeline.kernels.dense import linear
from pipeline.kernels.rows import normalize, take
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    id_table,
    table,
)
from pipeline.models.common.losses import (
    bpr,
    squared,
)
from pipeline.settings import Space


class NGCFConfig(TrainedConfig):
    layers: int = Field(3, ge=1)
    message_dropout: float = Field(0.1, ge=0, lt=1)
    node_dropout: float = Field(0.1, ge=0, lt=1)
    """The share of the graph's entries that is dropped in each epoch."""
    learning_rate: float = Field(0.002, gt=0)
    regularization: float = Field(0.01, ge=0)

    space: ClassVar[Space] = TrainedConfig.space | {"layers": [1, 2, 3]}


class Hop(nn.Module):
    """LeakyReLU(H W₁ + b₁ + (H ⊙ X) W₂ + b₂)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.w1, self.w2 = table(width, width), table(width, width)
        self.b1, self.b2 = table(1, width), table(1, width)

    def forward(self, h: Tensor, x: Tensor) -> Tensor:
        summed = linear(h, self.w1, (self.b1 + self.b2)[0]).add_(linear(h * x, self.w2))
        return functional.leaky_relu_(summed, 0.2)


class NGCF(TrainedModel):
    config: NGCFConfig

    def __init__(self, config: NGCFConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors)
        self.hops = nn.ModuleList(Hop(config.factors) for _ in range(config.layers))
        self.graph = data.adjacency_with_loops.row_normalized()

    def start_epoch(self) -> None:
        self.thinned = self.graph.weighted(
            noise.dropout(self.graph.values, self.config.node_dropout)
        )

    def layer_outputs(self, nodes: Nodes) -> list[Tensor]:
        """These nodes' rows of X₀ … X_L."""
        graph = self.thinned if self.training else self.graph
        outputs = []
        x: Tensor = self.ids
        for hop in self.hops:
            outputs.append(take(x, nodes.index))
            last = hop is self.hops[-1]
            messages = hop(graph[nodes.index] @ x, outputs[-1]) if last else hop(graph @ x, x)
            x = normalize(noise.dropout(messages, self.config.message_dropout, self.training))
        return [*outputs, x]

    def forward(self, nodes: Nodes) -> Tensor:
        return torch.cat(self.layer_outputs(nodes), dim=1)

    def loss(self, batch: Batch) -> Tensor:
        z = self(batch)
        return bpr(z, batch) + self.config.regularization * squared(z, batch)
