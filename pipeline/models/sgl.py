"""SGL (Wu et al., 2021): LightGCN, with two thinned graphs that must agree on every node."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from pipeline.kernels.graph import Graph, light_convolution
from pipeline.kernels.rows import take
from pipeline.kernels.sampling import weighted_subset
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    id_table,
)
from pipeline.models.common.losses import (
    bpr,
    contrast_with_all,
    squared,
)
from pipeline.settings import Space, log_range


class SGLConfig(TrainedConfig):
    learning_rate: float = Field(0.01, gt=0)
    layers: int = Field(3, ge=1)
    augmentation: Literal["edge", "node", "walk"] = "edge"
    """What is dropped: interactions, users and items, or interactions anew for each layer."""
    dropout: float = Field(0.1, ge=0, lt=1)
    contrast_weight: float = Field(0.05, ge=0)
    regularization: float = Field(1e-4, ge=0)

    space: ClassVar[Space] = TrainedConfig.space | {"contrast_weight": log_range(0.005, 0.5)}


class SGL(TrainedModel):
    config: SGLConfig

    def __init__(self, config: SGLConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors)

    def start_epoch(self) -> None:
        graphs = self.config.layers if self.config.augmentation == "walk" else 1
        self.views = [[self._thinned() for _ in range(graphs)] for _ in range(2)]

    def _thinned(self) -> Graph:
        def survivors(count: int) -> Tensor:
            return weighted_subset(self.ids.new_ones(count), int((1 - self.config.dropout) * count))

        r = self.data.interactions
        if self.config.augmentation != "node":
            return self.data.subgraph(survivors(len(r.values)))
        users, items = survivors(self.data.users), survivors(self.data.items)
        return self.data.subgraph(r.at_sources(users) & r.at_targets(items))

    def _view(self, graphs: list[Graph], rows: Tensor | None = None) -> Tensor:
        if len(graphs) == 1:
            return light_convolution(graphs[0], self.ids, self.config.layers, rows)
        outputs: list[Tensor] = [self.ids]
        for graph in graphs:
            outputs.append(graph @ outputs[-1])
        mean = torch.stack(outputs).mean(0)
        return mean if rows is None else take(mean, rows)

    def forward(self, nodes: Nodes) -> Tensor:
        return self._view([self.data.normalized_adjacency], nodes.index)

    def loss(self, batch: Batch) -> Tensor:
        first = self._view(self.views[0], batch.index)
        second = self._view(self.views[1])
        agreement = contrast_with_all(first, second, batch, self.data.users)
        size = squared(take(self.ids, batch.index), batch)
        extra = self.config.regularization * size + self.config.contrast_weight * agreement
        return batch.size * (bpr(self(batch), batch) + extra)
