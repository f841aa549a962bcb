"""EASE (Steck, 2019): a ridge regression of each item on all the others, in closed form."""

from typing import ClassVar

from pydantic import Field

from pipeline.models.common.base import Choices, DirectModel
from pipeline.models.common.closed_forms import ease_weights, gram
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import DenseWeights
from pipeline.settings import Settings, Space, log_range

PENALTIES = [3, 10, 30, 100, 300, 1000, 3000, 10_000]


class EaseConfig(Settings):
    regularization: float = Field(300, gt=0)

    space: ClassVar[Space] = {"regularization": log_range(10.0, 3000.0)}


class Ease(DirectModel):
    """With P = (RᵀR + λI)⁻¹, the weights are B = -P / diag(P), with a zero diagonal."""

    config: EaseConfig
    uses_seed = False

    @classmethod
    def bytes_needed(cls, config: EaseConfig, data: TrainingData) -> int:
        return 4 * 4 * data.items**2

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        return {"regularization": PENALTIES}

    def fit(self) -> DenseWeights:
        return DenseWeights(ease_weights(gram(self.data.matrix), self.config.regularization))
