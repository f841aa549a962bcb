"""iALS (Hu, Koren and Volinsky, 2008), with the regularisation of Rendle et al. (2022)."""

from typing import ClassVar

from pydantic import Field

from pipeline.models.common.base import Choices, DirectModel
from pipeline.models.common.closed_forms import alternating_least_squares
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Embeddings
from pipeline.settings import Settings, Space, log_range


class IALSConfig(Settings):
    factors: int = Field(128, ge=1)
    unobserved_weight: float = Field(0.3, gt=0)
    """α₀."""
    regularization: float = Field(0.01, gt=0)
    iterations: int = Field(10, ge=1)

    space: ClassVar[Space] = {
        "unobserved_weight": log_range(0.01, 1.0),
        "regularization": log_range(0.001, 0.1),
    }


class IALS(DirectModel):
    config: IALSConfig

    @classmethod
    def bytes_needed(cls, config: IALSConfig, data: TrainingData) -> int:
        return 32 * (data.users + data.items) * config.factors + 100 * data.matrix.nnz

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        return {
            "regularization": [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1],
            "unobserved_weight": [0.01, 0.03, 0.1, 0.3, 1],
        }

    def fit(self) -> Embeddings:
        config = self.config
        users, items = alternating_least_squares(
            self.data.matrix,
            factors=config.factors,
            alpha=config.unobserved_weight,
            regularization=config.regularization,
            iterations=config.iterations,
        )
        return Embeddings(users, items)
