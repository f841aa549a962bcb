"""GRCN (Wei et al., 2020): content decides how far each interaction is to be trusted."""

from functools import reduce

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from pipeline.kernels.graph import Graph
from pipeline.kernels.rows import normalize, take
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    id_table,
    projections,
    table,
)
from pipeline.models.common.losses import (
    bpr,
    mean_square,
)


class GRCNConfig(TrainedConfig):
    content_width: int = Field(128, ge=1)
    routing_steps: int = Field(3, ge=0)
    layers: int = Field(2, ge=1)


class GRCN(TrainedModel):
    config: GRCNConfig
    uses_content = True
    peak_tables = 45

    def __init__(self, config: GRCNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        content = data.content
        width = config.content_width
        self.ids = id_table(data, config.factors)
        self.projections = projections(content, width, may_train=False)
        self.tastes = nn.ParameterDict({m: table(data.users, width) for m in content.modalities})
        if len(content.modalities) > 1:
            self.confidence = table(data.users + data.items, len(content.modalities))

    def forward(self, nodes: Nodes) -> Tensor:
        views = []
        attentions = []
        for x in map(self._routed, self.projections):
            attentions.append(_attention(self.data.adjacency, x, x))
            views.append(take(x, nodes.index) + attentions[-1][nodes.index] @ x)
        refined = self._most_confident(attentions)
        h = normalize(self.ids)
        total = take(h, nodes.index)
        for _ in range(self.config.layers - 1):
            h = normalize(refined @ h)
            total = total + take(h, nodes.index)
        return torch.cat([total + normalize(refined[nodes.index] @ h), *views], dim=1)

    def _most_confident(self, attentions: list[Graph]) -> Graph:
        """w_ab = ReLU(max_m α_ab Γ_am). One modality leaves nothing to choose."""
        if len(attentions) == 1:
            return attentions[0]
        pairs = zip(attentions, self.confidence.T, strict=True)
        trust = reduce(torch.maximum, (a.values * a.at_sources(gamma) for a, gamma in pairs))
        return self.data.adjacency.weighted(trust.relu())

    def _routed(self, modality: str) -> Tensor:
        """[P; C], where each user's taste has moved towards their own items."""
        c = normalize(functional.leaky_relu(self.projections[modality]()))
        p = normalize(self.tastes[modality])
        for _ in range(self.config.routing_steps):
            p = normalize(p + _attention(self.data.interactions, p, c) @ c)
        return torch.cat([p, c])

    def loss(self, batch: Batch) -> Tensor:
        size = mean_square(take(self.ids, batch.index), batch)
        tastes = sum(mean_square(take(theta, batch.users), batch) for theta in self.tastes.values())
        return bpr(self(batch), batch) + self.config.regularization * size + tastes


def _attention(edges: Graph, a: Tensor, b: Tensor) -> Graph:
    """The softmax of a · b over each row's edges. These are cosines, so exp cannot overflow."""
    return edges.weighted(edges.dots(a, b).exp()).row_normalized()
