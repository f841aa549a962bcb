"""Collective EASE (Jeunen, Van Balen and Goethals, 2020): EASE that also reproduces content."""

from typing import Annotated, ClassVar

from pydantic import Field

from pipeline.models.common.base import Choices, DirectModel
from pipeline.models.common.closed_forms import centred, ease_weights, gram
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import DenseWeights
from pipeline.models.ease import PENALTIES, Ease, EaseConfig
from pipeline.settings import Space, log_range


class CeaseConfig(EaseConfig):
    content_weight: float = Field(30, ge=0)
    """α."""
    weights: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """By modality, a factor on α: 1 by default."""

    space: ClassVar[Space] = EaseConfig.space | {"content_weight": log_range(1.0, 300.0)}


class Cease(DirectModel):
    """EASE on RᵀR + α Σ_m w_m F_m F_mᵀ, where the rows of F_m are centred and of unit length."""

    config: CeaseConfig
    uses_seed = False
    uses_content = True

    @classmethod
    def bytes_needed(cls, config: CeaseConfig, data: TrainingData) -> int:
        return Ease.bytes_needed(config, data)

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        by_modality = {f"weights.{m}": [0, 0.3, 1, 3] for m in data.content.modalities}
        shared: Choices = {"regularization": PENALTIES, "content_weight": [3, 10, 30, 100, 300]}
        return {**shared, **(by_modality if len(by_modality) > 1 else {})}

    def fit(self) -> DenseWeights:
        config = self.config
        content = self.data.content
        terms = [
            (config.content_weight * weight, centred(content.extracted(modality)))
            for modality, weight in content.weights(config.weights).items()
        ]
        return DenseWeights(ease_weights(gram(self.data.matrix, terms), config.regularization))
