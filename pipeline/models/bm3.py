"""BM3 (Zhou et al., 2023): predict a dropped-out view of each partner, with no negatives."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from pipeline.kernels import noise
from pipeline.kernels.graph import light_convolution
from pipeline.kernels.rows import normalize, squared_lengths, take
from pipeline.models.common.base import TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    Linear,
    id_table,
    projections,
)
from pipeline.settings import Space


class BM3Config(TrainedConfig):
    layers: int = Field(1, ge=1)
    dropout: float = Field(0.5, ge=0, lt=1)
    content_weight: float = Field(2, ge=0)
    regularization: float = Field(0.1, ge=0)

    space: ClassVar[Space] = TrainedConfig.space | {"layers": [1, 2], "dropout": [0.3, 0.5]}


class BM3(TrainedModel):
    config: BM3Config
    uses_content = True
    content_needs_rows = True
    uses_negatives = False

    def __init__(self, config: BM3Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors)
        self.projections = projections(data.content, config.factors, init="xavier_normal")
        self.predictor = Linear(config.factors, config.factors, init="xavier_normal")
        self.is_item = (data.all_nodes.index >= data.users).float()[:, None]

    def _hidden(self) -> Tensor:
        h = light_convolution(self.data.normalized_adjacency, self.ids, self.config.layers)
        return h.addcmul_(self.is_item, self.ids)

    def forward(self, nodes: Nodes) -> Tensor:
        return self.predictor(self._hidden(), nodes.index)

    def _views(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The prediction and the target, at unit length."""
        target = noise.dropout(x.detach(), self.config.dropout)
        return normalize(self.predictor(x)), normalize(target)

    def loss(self, batch: Batch) -> Tensor:
        h = self._hidden()
        u = batch.user
        i = batch.positive
        online, target = self._views(take(h, batch.index))
        cosines = take(online, u) * take(target, i) + take(online, i) * take(target, u)
        loss = 2 - cosines.sum() / batch.size
        counts = batch.split(batch.counts)[1]
        item_target = batch.split(target)[1]
        for project in self.projections.values():
            online, target = self._views(project(batch.items))
            agreement = counts @ (online * (item_target + target)).sum(1) / batch.size
            loss = loss + self.config.content_weight * (2 - agreement)
        norms = sum(half.sum().sqrt() for half in self.data.all_nodes.split(squared_lengths(h)))
        return loss + self.config.regularization * norms / self.data.items
