"""What MGCN and SMORE share: Z = H + N, a behaviour view plus a content view."""

from abc import abstractmethod
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from pipeline.kernels.graph import Graph, light_convolution
from pipeline.kernels.rows import take
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    gate,
    id_table,
    projections,
)
from pipeline.models.common.losses import (
    bpr,
    contrast,
    squared,
)
from pipeline.settings import Space, log_range


class MultiViewConfig(TrainedConfig):
    layers: int
    contrast_weight: float = Field(0.01, ge=0)
    regularization: float = Field(1e-4, ge=0)
    learning_rate_decay: float = Field(0.96, gt=0, le=1)

    space: ClassVar[Space] = TrainedConfig.space | {"contrast_weight": log_range(0.001, 0.1)}


class MultiViewModel(TrainedModel):
    config: MultiViewConfig
    uses_content = True

    def __init__(
        self, config: MultiViewConfig, data: TrainingData, graphs: dict[str, Graph]
    ) -> None:
        super().__init__(config, data)
        self.graphs = graphs
        self.ids = id_table(data, config.factors)
        self.projections = projections(data.content, config.factors)
        self.purifiers = nn.ModuleDict({view: gate(config.factors) for view in graphs})
        self.preferences = nn.ModuleDict({view: gate(config.factors) for view in graphs})

    @abstractmethod
    def content_view(self, nodes: Nodes, h: Tensor) -> Tensor:
        """These nodes' rows of N, given their rows of H."""

    def spread(self, view: str, features: Tensor, nodes: Nodes) -> Tensor:
        """Rows of X = [R̂ Y; Y], where Y = S (E_I ⊙ g(C))."""
        items = take(self.ids, self.data.all_nodes.index[self.data.users :])
        y = self.graphs[view] @ (items * self.purifiers[view](features))
        return torch.cat([self.data.normalized_interactions[nodes.users] @ y, take(y, nodes.items)])

    def _views(self, nodes: Nodes) -> tuple[Tensor, Tensor]:
        graph = self.data.normalized_adjacency
        h = light_convolution(graph, self.ids, self.config.layers, nodes.index)
        return h, self.content_view(nodes, h)

    def forward(self, nodes: Nodes) -> Tensor:
        return torch.add(*self._views(nodes))

    def loss(self, batch: Batch) -> Tensor:
        h, n = self._views(batch)
        z = h + n
        return (
            bpr(z, batch)
            + self.config.regularization * squared(z, batch)
            + self.config.contrast_weight * contrast(n, h, batch)
        )
