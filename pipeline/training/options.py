"""The settings that all models share."""

from typing import Literal

from pydantic import Field

from pipeline.evaluation.options import MetricKey
from pipeline.settings import Settings

Fusion = Literal["none", "concatenate", "sum", "product", "mean"]
Shuffle = Literal["none", "visual", "textual", "both"]


class TrainingOptions(Settings):
    epochs: int = Field(200, ge=1)
    batch_size: int = Field(1024, ge=1)
    patience: int = Field(20, ge=0)
    """Stop after this many validations in a row without a gain; 0 never stops early."""
    validate_every: int = Field(1, ge=1)
    metric: MetricKey = "ndcg@20"
    """What picks the epoch and the settings, on validation."""


class ContentOptions(Settings):
    """How features reach the models that use them."""

    trainable_features: bool = False
    fusion: Fusion = "none"
    pca: int | None = Field(None, ge=1)
    shuffle: Shuffle = "none"

    def shuffles(self, modality: str) -> bool:
        return self.shuffle in (modality, "both")


class TuningOptions(Settings):
    method: Literal["none", "grid", "optuna"] = "none"
    trials: int | None = Field(None, ge=1)
    seconds: float | None = Field(None, gt=0)
    batch: int = Field(1, ge=1)
    """How many trials Optuna proposes at once, which a cluster then runs side by side."""
