"""SimGCL (Yu et al., 2022): LightGCN, with two noisy passes that must agree on every node."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from pipeline.kernels import noise
from pipeline.kernels.graph import light_convolution
from pipeline.kernels.rows import margins, normalize, take
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    id_table,
)
from pipeline.models.common.losses import (
    contrast,
    frobenius,
)
from pipeline.settings import Space, log_range


class SimGCLConfig(TrainedConfig):
    learning_rate: float = Field(0.01, gt=0)
    layers: int = Field(3, ge=2)
    noise: float = Field(0.1, ge=0)
    """ε."""
    contrast_weight: float = Field(0.05, ge=0)
    regularization: float = Field(1e-4, ge=0)

    space: ClassVar[Space] = TrainedConfig.space | {"contrast_weight": log_range(0.005, 0.5)}


class SimGCL(TrainedModel):
    """Z is the mean of layers 1 … L, without layer 0."""

    config: SimGCLConfig

    def __init__(self, config: SimGCLConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors)

    def forward(self, nodes: Nodes) -> Tensor:
        return self._clean(self.data.normalized_adjacency @ self.ids, nodes)

    def _clean(self, first_layer: Tensor, nodes: Nodes) -> Tensor:
        graph = self.data.normalized_adjacency
        return light_convolution(graph, first_layer, self.config.layers - 1, nodes.index)

    @torch.no_grad()
    def _noisy(self, x: Tensor, nodes: Nodes) -> Tensor:
        graph = self.data.normalized_adjacency
        rows = []
        for layer in range(1, self.config.layers):
            x = self._perturbed(x)
            rows.append(take(x, nodes.index))
            x = (graph if layer + 1 < self.config.layers else graph[nodes.index]) @ x
        return torch.stack([*rows, self._perturbed(x)]).mean(0)

    def _perturbed(self, x: Tensor) -> Tensor:
        return torch.addcmul(x, x.sign(), normalize(noise.uniform_like(x)), value=self.config.noise)

    def loss(self, batch: Batch) -> Tensor:
        first_layer = self.data.normalized_adjacency @ self.ids
        z = self._clean(first_layer, batch)
        # The noise has no gradient, so all three passes share the clean one's way back.
        first, second = (z + (self._noisy(first_layer, batch) - z.detach()) for _ in range(2))
        ranking = -(1e-5 + margins(z, batch.user, batch.positive, batch.negative).sigmoid()).log()
        return (
            ranking.mean()
            + self.config.regularization * frobenius(z, batch, batch.user, batch.positive)
            + self.config.contrast_weight * contrast(first, second, batch, repeats=False)
        )
