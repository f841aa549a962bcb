"""LATTICE (Zhang et al., 2021): an item graph that is learned from features."""

from functools import reduce
from operator import add
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from pipeline.kernels.graph import Graph, light_convolution
from pipeline.kernels.neighbours import nearest_neighbours
from pipeline.kernels.rows import normalize
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.content import neighbour_graph
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    id_table,
    projections,
)
from pipeline.models.common.losses import (
    bpr,
    squared,
)
from pipeline.settings import Space


class LatticeConfig(TrainedConfig):
    layers: int = Field(2, ge=1)
    neighbours: int = Field(10, ge=1)
    original_weight: float = Field(0.9, ge=0, le=1)
    """η, the share of the graph that comes from the features as they were extracted."""
    projection_width: int = Field(64, ge=1)
    learning_rate_decay: float = Field(0.96, gt=0, le=1)

    space: ClassVar[Space] = TrainedConfig.space | {"neighbours": [10, 20]}


class Lattice(TrainedModel):
    config: LatticeConfig
    uses_content = True

    def __init__(self, config: LatticeConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        content = data.content
        self.ids = id_table(data, config.factors)
        self.projections = projections(content, config.projection_width)
        self.modality_logits = nn.Parameter(torch.zeros(len(content.modalities)))
        self.originals = [
            content.knn(m, config.neighbours).sym_normalized() for m in content.modalities
        ]
        self.backbone = data.adjacency_with_loops.row_normalized()

    def start_epoch(self) -> None:
        """Only the epoch's first batch sends gradients into the item graph."""
        self.item_graph = self._item_graph()

    def _item_graph(self) -> Graph:
        shares = self.modality_logits.softmax(0)
        eta = self.config.original_weight
        learned = [self._knn(project()) for project in self.projections.values()]
        original, current = (
            reduce(add, (graph.scaled(a) for a, graph in zip(shares, graphs, strict=True)))
            for graphs in (self.originals, learned)
        )
        return self.data.among_nodes(
            original.scaled(eta) + current.sym_normalized().scaled(1 - eta)
        )

    def _knn(self, x: Tensor) -> Graph:
        """Neighbours are found without gradients; only their cosines are computed with them."""
        edges = neighbour_graph(*nearest_neighbours(x, self.config.neighbours))
        unit = normalize(x)
        return edges.weighted(edges.dots(unit, unit))

    def forward(self, nodes: Nodes) -> Tensor:
        item_graph = self.item_graph if self.training else self._item_graph()
        z = light_convolution(self.backbone, self.ids, self.config.layers, nodes.index)
        return z + normalize(item_graph[nodes.index] @ self.ids)

    def loss(self, batch: Batch) -> Tensor:
        z = self(batch)
        self.item_graph = self.item_graph.detach()
        return bpr(z, batch) + self.config.regularization * squared(z, batch)
