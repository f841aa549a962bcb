"""MGCN (Yu et al., 2023): behaviour gates each modality, and decides which parts to keep."""

import torch
from pydantic import Field
from torch import Tensor, nn

from pipeline.models.common.batches import Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    Linear,
)
from pipeline.models.common.multiview import MultiViewConfig, MultiViewModel


class MGCNConfig(MultiViewConfig):
    layers: int = Field(2, ge=1)
    neighbours: int = Field(10, ge=1)


class MGCN(MultiViewModel):
    config: MGCNConfig

    def __init__(self, config: MGCNConfig, data: TrainingData) -> None:
        content = data.content
        width = config.factors
        graphs = {m: content.knn(m, config.neighbours).sym_normalized() for m in content.modalities}
        super().__init__(config, data, graphs)
        self.attention = nn.Sequential(
            Linear(width, width), nn.Tanh(), Linear(width, 1, bias=False)
        )

    def content_view(self, nodes: Nodes, h: Tensor) -> Tensor:
        x = {m: self.spread(m, project(), nodes) for m, project in self.projections.items()}
        stacked = torch.stack(list(x.values()))
        shares = torch.stack([self.attention(view) for view in x.values()]).softmax(0)
        common = (shares * stacked).sum(0)
        specific = sum(self.preferences[m](h) * (view - common) for m, view in x.items())
        return (common + specific) / (len(x) + 1)
