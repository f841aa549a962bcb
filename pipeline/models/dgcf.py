"""DGCF (Wang et al., 2020): each slice of the tables routes its own intent over the graph."""

import math
from itertools import pairwise
from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from pipeline.kernels import noise
from pipeline.kernels.dense import linear
from pipeline.kernels.graph import Graph
from pipeline.kernels.rows import normalize, take
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    id_table,
)
from pipeline.models.common.losses import (
    bpr,
    squared,
)


class DGCFConfig(TrainedConfig):
    intents: int = Field(4, ge=1)
    iterations: int = Field(2, ge=1)
    layers: int = Field(1, ge=1)
    independence: float = Field(0.01, ge=0)
    """μ, the weight of the distance correlation between neighbouring intents."""

    @model_validator(mode="after")
    def _equal_slices(self) -> Self:
        if self.factors % self.intents:
            raise ValueError("factors must be a multiple of intents")
        return self


class DGCF(TrainedModel):
    config: DGCFConfig

    def __init__(self, config: DGCFConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors)

    def forward(self, nodes: Nodes) -> Tensor:
        return take(self._table(), nodes.index)

    def _table(self) -> Tensor:
        edges = self.data.adjacency
        intents = self.config.intents
        x: Tensor = self.ids
        total = x
        logits = None
        for layer in range(self.config.layers):
            slices = [part.contiguous() for part in x.chunk(intents, dim=1)]
            votes = [normalize(part).tanh() for part in slices]
            for iteration in range(self.config.iterations):
                if logits is None:  # Equal logits make every intent's graph Â.
                    y = list((self.data.normalized_adjacency @ x).chunk(intents, dim=1))
                else:
                    graphs = (edges.weighted(weights) for weights in logits.softmax(0))
                    y = [
                        _symmetric_product(a, part) for a, part in zip(graphs, slices, strict=True)
                    ]
                if (layer + 1, iteration + 1) != (self.config.layers, self.config.iterations):
                    pairs = zip(y, votes, strict=True)
                    agreement = torch.stack([edges.dots(normalize(a), b) for a, b in pairs])
                    logits = agreement if logits is None else logits + agreement
            x = torch.cat(y, dim=1)
            total = total + x
        return total / (self.config.layers + 1)

    def loss(self, batch: Batch) -> Tensor:
        rows = take(self._table(), torch.cat([batch.index, self._random_nodes(batch.size)]))
        z, sample = rows.tensor_split([len(batch.index)])
        k = self.config.intents
        distances = [_centred_distances(part) for part in sample.chunk(k, dim=1)]
        overlap = sum(_correlation(a, b) for a, b in pairwise(distances)) / (k * (k + 1) / 2)
        size = squared(take(self.ids, batch.index), batch)
        return (
            bpr(z, batch) + self.config.regularization * size + self.config.independence * overlap
        )

    def _random_nodes(self, batch_size: int) -> Tensor:
        """As many users as items: enough for an epoch to cover the larger side."""
        users = self.data.users
        items = self.data.items
        count = max(2, max(users, items) // math.ceil(self.data.matrix.nnz / batch_size))
        draws = noise.uniform_like(self.ids.new_empty(2 * count))
        return torch.cat([(draws[:count] * users).long(), users + (draws[count:] * items).long()])


def _symmetric_product(graph: Graph, x: Tensor) -> Tensor:
    """sym(A) X, scaling nodes rather than the far more numerous edges."""
    scale = graph.degrees().clamp(min=1e-12).rsqrt()[:, None]
    return scale * (graph @ (scale * x))


def _centred_distances(x: Tensor) -> Tensor:
    squares = (x * x).sum(1)
    distances = ((squares[:, None] + linear(x, -2 * x.T, squares)).clamp(min=0) + 1e-8).sqrt()
    means = distances.mean(1)
    return (distances - means[:, None] - (means - means.mean())).flatten()


def _correlation(a: Tensor, b: Tensor) -> Tensor:
    def covariance(x: Tensor, y: Tensor) -> Tensor:
        return ((x @ y / len(x)).clamp(min=0) + 1e-8).sqrt()

    return covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt()
