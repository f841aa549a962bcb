"""BPRMF (Rendle et al., 2009): matrix factorisation under a pairwise ranking loss."""

from pydantic import Field
from torch import Tensor

from pipeline.kernels.rows import take
from pipeline.models.common.base import Choices, TrainedConfig, TrainedModel
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.layers import Init, id_table
from pipeline.models.common.losses import Penalty, bpr, penalty


class BPRMFConfig(TrainedConfig):
    regularization: float = Field(0.05, ge=0)
    penalty: Penalty = "squared"
    init: Init = "xavier_uniform"


class BPRMF(TrainedModel):
    config: BPRMFConfig

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        return {"regularization": [0.002, 0.01, 0.05]}

    def __init__(self, config: BPRMFConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.ids = id_table(data, config.factors, config.init)

    def forward(self, nodes: Nodes) -> Tensor:
        return take(self.ids, nodes.index)

    def loss(self, batch: Batch) -> Tensor:
        z = self(batch)
        return bpr(z, batch) + self.config.regularization * penalty(self.config.penalty, z, batch)
