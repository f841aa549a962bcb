"""Kernel ridge regression of each item's takers on its features. It is made for new items."""

from typing import Annotated, ClassVar

import torch
from pydantic import Field

from pipeline.models.common.base import Choices, DirectModel
from pipeline.models.common.closed_forms import ridge_factors
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import LowRank
from pipeline.settings import Settings, Space, log_range


class ContentRidgeConfig(Settings):
    regularization: float = Field(3, gt=0)
    weights: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """By modality: 1 by default."""

    space: ClassVar[Space] = {"regularization": log_range(0.1, 30.0)}


class ContentRidge(DirectModel):
    """Σ_m w_m R Φ_m (Φ_mᵀΦ_m + λI)⁻¹ Φ_mᵀ, fitted on the items that have training rows."""

    config: ContentRidgeConfig
    uses_seed = False
    uses_content = True

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        by_modality = {f"weights.{m}": [0, 0.1, 0.3, 1, 3] for m in data.content.modalities}
        shared: Choices = {"regularization": [0.1, 0.3, 1, 3, 10, 30]}
        return {**shared, **(by_modality if len(by_modality) > 1 else {})}

    def fit(self) -> LowRank:
        content = self.data.content
        is_known = torch.tensor(self.data.item_degrees > 0)
        left = []
        right = []
        for modality, weight in content.weights(self.config.weights).items():
            phi = content.kernel_features(modality)
            a, b = ridge_factors(phi, is_known, self.config.regularization)
            left.append(weight * a)
            right.append(b)
        return LowRank(torch.cat(left, 1), torch.cat(right))
