"""The settings that all models share."""

import re
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from pipeline.settings import Settings
from pipeline.settings.marks import OPEN

Fusion = Literal["none", "concatenate", "sum", "product", "mean"]
SMALLEST_BATCH = 1024
HIGHEST_RAISED_RATE = 0.01


UserMetric = Literal["recall", "ndcg", "hr", "precision", "mrr", "graded_ndcg"]
MAX_CUTOFF = 1000


def _user_metric_at_cutoff(key: str) -> str:
    found = re.fullmatch(r"(\w+)@([1-9]\d*)", key)
    if not found or found[1] not in get_args(UserMetric):
        valid = ", ".join(get_args(UserMetric))
        raise ValueError(f"{key!r} is not a metric such as ndcg@20. Valid: {valid}")
    if int(found[2]) > MAX_CUTOFF:
        raise ValueError(f"{key!r} has a cutoff above the limit of {MAX_CUTOFF:,}. Lower it")
    return key


MetricKey = Annotated[str, AfterValidator(_user_metric_at_cutoff)]


class TrainingOptions(Settings):
    epochs: Annotated[int, OPEN] = Field(200, ge=1)
    """The most epochs."""
    batch_size: int | None = Field(None, ge=1)
    """By default 1024, or more where there are many rows."""
    patience: Annotated[int, OPEN] = Field(20, ge=0)
    """Validations without a gain before stopping, or 0 for never."""
    outlast_popularity: Annotated[bool, OPEN] = True
    """Patience waits until a model beats pop, and through a first dip."""
    validate_every: Annotated[int, OPEN] = Field(1, ge=1)
    """Epochs between two validations."""
    metric: Annotated[MetricKey, OPEN] = "ndcg@20"
    """What picks the epoch and the settings, on validation."""
    validation_users: Annotated[int, OPEN] = Field(25_000, ge=0)
    """Validation scores a sample of this many users, or all for 0."""

    def batch(self, rows: int, most_steps: int) -> int:
        return self.batch_size or max(SMALLEST_BATCH, rows // most_steps)

    def rate(self, given: float, batch: int) -> float:
        """A batch that has grown with the data has less noise, and can take longer steps."""
        raised = given * (1 if self.batch_size else batch / SMALLEST_BATCH) ** 0.5
        return max(given, min(raised, HIGHEST_RAISED_RATE))


class ContentOptions(Settings):
    """How features reach the models that use them."""

    trainable_features: bool = False
    fusion: Fusion = "none"
    pca: int | None = Field(None, ge=1)
    shuffle: str = "none"
    """A modality, or `all`."""

    def shuffles(self, modality: str) -> bool:
        return self.shuffle in (modality, "all")


class TuningOptions(Settings):
    method: Annotated[Literal["none", "grid", "optuna"], OPEN] = "none"
    """none, grid or optuna."""
    trials: int | None = Field(None, ge=1)
    """The most trials for each model. Without a budget, Optuna runs 20."""
    seconds: float | None = Field(None, gt=0)
    """The most seconds for each model, checked at each validation."""
    batch: Annotated[int, OPEN] = Field(1, ge=1)
    """How many Optuna trials are proposed at once, for a cluster to run."""
    quick: Annotated[bool, OPEN] = True
    """Without a method, simple models choose a few settings on validation."""
