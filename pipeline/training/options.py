"""The settings that all models share."""

from pydantic import Field

from pipeline.evaluation.options import MetricKey
from pipeline.settings import Settings


class TrainingOptions(Settings):
    epochs: int = Field(200, ge=1)
    batch_size: int = Field(1024, ge=1)
    patience: int = Field(20, ge=0)
    """Stop after this many validations in a row without a gain; 0 never stops early."""
    validate_every: int = Field(1, ge=1)
    metric: MetricKey = "ndcg@20"
    """What picks the epoch and the settings, on validation."""
    trainable_features: bool = False
