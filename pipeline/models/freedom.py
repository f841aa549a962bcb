"""FREEDOM (Zhou and Shen, 2023): a frozen item graph beside a pruned interaction graph."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from pipeline.kernels.graph import light_convolution
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import Start, id_table, projections
from pipeline.models.common.losses import bpr
from pipeline.settings import Space


class FreedomConfig(TrainedConfig):
    layers: int = Field(2, ge=1)
    neighbours: int = Field(10, ge=1)
    visual_weight: float = Field(0.1, ge=0, le=1)
    edge_dropout: float = Field(0.8, ge=0, lt=1)
    regularization: float = Field(1e-3, ge=0)
    """λ weights the auxiliary loss on features; there is no norm penalty."""
    init: Start = "spectral"

    space: ClassVar[Space] = TrainedConfig.space | {
        "edge_dropout": [0.5, 0.8, 0.9],
        "visual_weight": [0, 0.1, 0.5],
    }


class Freedom(TrainedModel):
    config: FreedomConfig
    uses_content = True
    most_steps = 16

    def __init__(self, config: FreedomConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors, config.init, spread=0.05)
        self.item_graph = data.among_nodes(
            data.content.mixed_knn(config.neighbours, config.visual_weight)
        )
        # With λ = 0, the item graph is the only use of content.
        self.projections = (
            projections(data.content, config.factors) if config.regularization else nn.ModuleDict()
        )

    def start_epoch(self) -> None:
        self.pruned = self.data.pruned(1 - self.config.edge_dropout)

    def forward(self, nodes: Nodes) -> Tensor:
        graph = self.pruned if self.training else self.data.normalized_adjacency
        z = light_convolution(graph, self.ids, self.config.layers, nodes.index)
        return z + self.item_graph[nodes.index] @ self.ids

    def loss(self, batch: Batch) -> Tensor:
        z = self(batch)
        users = batch.split(z)[0]
        auxiliary = sum(
            bpr(torch.cat([users, project(batch.items)]), batch)
            for project in self.projections.values()
        )
        return bpr(z, batch) + self.config.regularization * auxiliary
