"""PGL (Yu et al., 2025): train on the principal part of the graph, and score with all of it."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from scipy.sparse.linalg import svds
from torch import Tensor, nn

from pipeline.kernels import noise
from pipeline.kernels.graph import Graph, light_convolution
from pipeline.kernels.ranking import row_blocks
from pipeline.kernels.rows import normalize, take
from pipeline.messages.errors import UserError
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    projections,
    table,
)
from pipeline.models.common.losses import (
    bpr,
    nce,
)

RANK = 64
KEPT_RANK = 16
SMALLEST_WEIGHT = 1e-3


class PGLConfig(TrainedConfig):
    layers: int = Field(2, ge=1)
    mode: Literal["local", "global"] = "local"
    """The training graph: a share of the edges, drawn each epoch, or a fixed low-rank part."""
    kept_share: float = Field(0.3, gt=0, le=1)
    neighbours: int = Field(10, ge=1)
    visual_weight: float = Field(0.1, ge=0, le=1)
    dropout: float = Field(0.2, ge=0, lt=1)
    regularization: float = Field(0, ge=0)
    """β weights the contrastive loss; there is no norm penalty."""
    learning_rate_decay: float = Field(0.96, gt=0, le=1)


class PGL(TrainedModel):
    config: PGLConfig
    uses_content = True

    def __init__(self, config: PGLConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        content = data.content
        self.projections = projections(content, config.factors)
        tastes = [table(data.users, config.factors).data for _ in content.modalities]
        self.tastes = nn.Parameter(torch.cat(tastes, dim=1))
        self.item_graph = data.among_nodes(
            content.mixed_knn(config.neighbours, config.visual_weight)
        )
        if config.mode == "global":
            self.principal = _low_rank_part(data.normalized_adjacency)

    def start_epoch(self) -> None:
        if self.config.mode == "local":
            self.principal = self.data.pruned(self.config.kept_share)

    def forward(self, nodes: Nodes) -> Tensor:
        p = torch.cat([normalize(project()) for project in self.projections.values()], dim=1)
        x = torch.cat([self.tastes, p])
        graph = self.principal if self.training else self.data.normalized_adjacency
        z = light_convolution(graph, x, self.config.layers, nodes.index)
        return z + self.item_graph[nodes.index] @ x

    def loss(self, batch: Batch) -> Tensor:
        z = self(batch)
        agreement = []
        for role in (batch.user, batch.positive) if self.config.regularization else ():
            rows = take(z, role)
            first, second = (noise.dropout(rows, self.config.dropout) for _ in range(2))
            agreement.append(nce(first, second, rows.new_ones(len(rows))))
        return bpr(z, batch) + self.config.regularization * sum(agreement) / 2


def _low_rank_part(graph: Graph) -> Graph:
    """Σ_{r ≤ 16} σ_r σ_{48 + r} u_r v_rᵀ, without its small entries."""
    size = graph.pattern.shape[0]
    device = graph.values.device
    if size <= RANK:
        raise UserError(f"PGL's global mode needs more than {RANK} users and items. Use local.")
    u, sigma, vt = svds(graph.to_scipy().astype(float), RANK, rng=0)
    order = np.argsort(-sigma)
    left = u[:, order[:KEPT_RANK]] * sigma[order[:KEPT_RANK]] * sigma[order[-KEPT_RANK:]]
    blocks = (
        left[rows] @ vt[order[:KEPT_RANK]] for rows in row_blocks(size, size, torch.device("cpu"))
    )
    kept = [sparse.csr_array(block * (np.abs(block) >= SMALLEST_WEIGHT)) for block in blocks]
    return Graph.from_scipy(sparse.vstack(kept), device)
