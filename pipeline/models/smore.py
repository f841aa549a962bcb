"""SMORE (Ong and Khong, 2025): MGCN's views, filtered and fused in the frequency domain."""

from functools import reduce

import torch
from pydantic import Field
from torch import Tensor, nn

from pipeline.kernels import noise
from pipeline.kernels.graph import Graph
from pipeline.models.common.batches import Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import (
    Linear,
    per_modality,
)
from pipeline.models.common.multiview import MultiViewConfig, MultiViewModel

JOINT = "joint"


class SmoreConfig(MultiViewConfig):
    learning_rate: float = Field(0.01, gt=0)
    layers: int = Field(4, ge=1)
    visual_neighbours: int = Field(40, ge=1)
    textual_neighbours: int = Field(15, ge=1)
    """For every modality but `visual`."""
    dropout: float = Field(0.1, ge=0, lt=1)


class Smore(MultiViewModel):
    config: SmoreConfig

    def __init__(self, config: SmoreConfig, data: TrainingData) -> None:
        content = data.content
        width = config.factors
        graphs = {}
        for m in content.modalities:
            k = config.visual_neighbours if m == "visual" else config.textual_neighbours
            graphs[m] = content.knn(m, k).sym_normalized()
        if len(graphs) > 1:
            graphs[JOINT] = reduce(Graph.maximum, graphs.values())
        super().__init__(config, data, graphs)
        self.filters = nn.ParameterDict({view: torch.randn(width // 2 + 1, 2) for view in graphs})
        if JOINT in graphs:
            self.queries = per_modality(
                content,
                lambda _: nn.Sequential(
                    Linear(width, width), nn.Tanh(), Linear(width, width, False)
                ),
            )

    def content_view(self, nodes: Nodes, h: Tensor) -> Tensor:
        spectra = {m: torch.fft.rfft(f(), norm="ortho") for m, f in self.projections.items()}
        if JOINT in self.graphs:
            spectra[JOINT] = reduce(torch.mul, spectra.values())
        x = {}
        for view, spectrum in spectra.items():
            filtered = torch.view_as_complex(self.filters[view]) * spectrum
            features = torch.fft.irfft(filtered, self.config.factors, norm="ortho")
            x[view] = self.spread(view, features, nodes)
        if JOINT in x:
            x |= {m: x[m] * query(x[JOINT]).softmax(1) for m, query in self.queries.items()}
        gated = [
            noise.dropout(self.preferences[view](h), self.config.dropout, self.training) * rows
            for view, rows in x.items()
        ]
        return torch.stack(gated).mean(0)
