"""MMGCN (Wei et al., 2019): one graph network for each modality, joined by shared ID tables."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from pipeline.kernels.graph import Graph
from pipeline.kernels.rows import normalize, squared_lengths, take
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    Linear,
    id_table,
    per_modality,
    table,
)
from pipeline.models.common.losses import (
    bpr,
    mean_square,
)


class MMGCNConfig(TrainedConfig):
    layers: int = Field(2, ge=1)
    visual_width: int = Field(256, ge=1)
    """Every modality but `textual` is projected to this width."""
    learning_rate: float = Field(0.001, gt=0)
    regularization: float = Field(0.01, ge=0)


class ModalHop(nn.Module):
    """φ(Lin₂(φ(G X W) ‖ φ(Lin₁(X)) + E))."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.message = Linear(inputs, inputs, bias=False, init="xavier_uniform")
        self.own = Linear(inputs, width, init="xavier_uniform")
        self.merge = Linear(inputs + width, width, init="xavier_uniform")

    def forward(self, gx: Tensor, x: Tensor, e: Tensor) -> Tensor:
        phi = functional.leaky_relu_
        return phi(self.merge(torch.cat([phi(self.message(gx)), phi(self.own(x)) + e], dim=1)))


class Branch(nn.Module):
    def __init__(self, config: MMGCNConfig, data: TrainingData, modality: str) -> None:
        super().__init__()
        self.features = data.content.features(modality)
        raw = modality == "textual"
        width = self.features.shape[1] if raw else config.visual_width
        self.projection = nn.Identity() if raw else Linear(self.features.shape[1], width)
        self.tastes = table(data.users, width)
        widths = [width] + [config.factors] * (config.layers - 1)
        self.hops = nn.ModuleList(ModalHop(inputs, config.factors) for inputs in widths)

    def forward(self, graph: Graph, e: Tensor, rows: Tensor) -> Tensor:
        x = normalize(torch.cat([self.tastes, self.projection(self.features)]))
        *inner, last = self.hops
        for hop in inner:
            x = hop(graph @ x, x, e)
        return last(graph[rows] @ x, take(x, rows), take(e, rows))


class MMGCN(TrainedModel):
    config: MMGCNConfig
    uses_content = True
    peak_tables = 140

    def __init__(self, config: MMGCNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors)
        self.branches = per_modality(data.content, lambda m: Branch(config, data, m))
        self.graph = data.adjacency.row_normalized()

    def forward(self, nodes: Nodes) -> Tensor:
        outputs = [branch(self.graph, self.ids, nodes.index) for branch in self.branches.values()]
        return torch.stack(outputs).mean(0)

    def loss(self, batch: Batch) -> Tensor:
        size = mean_square(take(self.ids, batch.index), batch)
        if "visual" in self.branches:
            tastes = self.get_parameter("branches.visual.tastes")
            size = size + squared_lengths(tastes).sum() / tastes.numel()
        return bpr(self(batch), batch) + self.config.regularization * size
