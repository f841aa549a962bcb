"""LGMRec (Guo et al., 2024): local graphs of behaviour and content, and a global hypergraph."""

from itertools import combinations
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from pipeline.kernels import noise
from pipeline.kernels.dense import linear
from pipeline.kernels.graph import light_convolution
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
    contrast_with_all,
    frobenius,
)
from pipeline.settings import Space, log_range

GUMBEL_TEMPERATURE = 0.2


class LGMRecConfig(TrainedConfig):
    layers: int = Field(2, ge=1)
    hyperedges: int = Field(4, ge=1)
    hypergraph_layers: int = Field(1, ge=1)
    keep: float = Field(0.5, gt=0, le=1)
    """κ, the share of memberships that dropout keeps."""
    global_weight: float = Field(0.3, ge=0)
    contrast_weight: float = Field(1e-4, ge=0)
    regularization: float = Field(1e-6, ge=0)

    space: ClassVar[Space] = TrainedConfig.space | {
        "regularization": log_range(1e-7, 1e-2),
        "global_weight": [0.1, 0.3, 0.5],
    }


class LGMRec(TrainedModel):
    config: LGMRecConfig
    uses_content = True
    content_needs_rows = True

    def __init__(self, config: LGMRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors)
        widths = {m: data.content.features(m).shape[1] for m in data.content.modalities}
        self.w = nn.ParameterDict({m: table(n, config.factors) for m, n in widths.items()})
        self.v = nn.ParameterDict({m: table(n, config.hyperedges) for m, n in widths.items()})
        self.user_means = data.interactions.row_normalized()

    def _parts(self, nodes: Nodes) -> tuple[Tensor, list[Tensor]]:
        """Rows of Z, and each modality's whole hypergraph table Y."""
        graph = self.data.normalized_adjacency
        h = light_convolution(graph, self.ids, self.config.layers)
        z = take(h, nodes.index)
        h_items = h[self.data.users :]
        hyper = []
        for m in self.data.content.modalities:
            both = linear(self.data.content.features(m), torch.cat([self.w[m], self.v[m]], dim=1))
            c, logits = both.tensor_split([self.config.factors], dim=1)
            z = z + normalize(graph[nodes.index] @ (graph @ torch.cat([self.user_means @ c, c])))
            hyper.append(self._hypergraph(logits, h_items))
        joined = torch.stack([take(y, nodes.index) for y in hyper]).sum(0)
        return z + self.config.global_weight * normalize(joined), hyper

    def _hypergraph(self, item_logits: Tensor, y: Tensor) -> Tensor:
        logits = torch.cat([self.data.interactions @ item_logits, item_logits])
        if self.training:
            logits = logits - (-noise.uniform_like(logits).clamp(min=1e-10).log()).log()
        q = (logits / GUMBEL_TEMPERATURE).softmax(1)
        q = noise.dropout(q, 1 - self.config.keep, self.training)
        q_items = q[self.data.users :]
        for _ in range(self.config.hypergraph_layers - 1):
            y = linear(q_items, linear(q_items.T, y))
        return linear(q, linear(q_items.T, y))

    def forward(self, nodes: Nodes) -> Tensor:
        return self._parts(nodes)[0]

    def loss(self, batch: Batch) -> Tensor:
        z, hyper = self._parts(batch)
        loss = bpr(z, batch) + self.config.regularization * frobenius(z, batch)
        pairs = list(combinations(hyper, 2))
        for x, y in pairs:
            agreement = contrast_with_all(take(x, batch.index), y, batch, self.data.users)
            loss = loss + self.config.contrast_weight * batch.size / len(pairs) * agreement
        return loss
