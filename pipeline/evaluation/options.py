"""The settings of an evaluation."""

from typing import Annotated, Literal

from pydantic import Field

from pipeline.settings import Settings
from pipeline.settings.marks import FIT, OPEN
from pipeline.training.options import MAX_CUTOFF, MetricKey, UserMetric

CatalogueMetric = Literal["coverage", "gini", "long_tail"]


class UserMetrics(Settings):
    metrics: list[MetricKey] = Field(min_length=1)


class AnswerOptions(Settings):
    tolerance: float = Field(0.02, ge=0, le=1)
    """The share of the best score that a cheaper option may lose."""


class EvaluationOptions(Settings):
    cutoffs: Annotated[list[Annotated[int, Field(ge=1, le=MAX_CUTOFF)]], OPEN] = Field(
        [20], min_length=1
    )
    """The lengths of the lists that are scored."""
    metrics: Annotated[list[Literal[UserMetric, CatalogueMetric]], OPEN] = Field(
        ["recall", "ndcg", "hr"], min_length=1
    )
    """What is measured at each cutoff."""
    mask_validation: Annotated[bool, OPEN, FIT] = True
    """A user's validation items are left out of their test list."""
    cold_users: Annotated[bool, OPEN, FIT] = True
    """Users without a training row count."""
    cold_items: Annotated[bool, OPEN, FIT] = True
    """Items without a training row can be recommended."""

    @property
    def keys(self) -> list[str]:
        return [f"{metric}@{cutoff}" for cutoff in self.cutoffs for metric in self.metrics]


def discovery_key(metric: str) -> str:
    """Where repeats count: the metric on what is new to each user."""
    return f"new_{metric}"


def owned_key(metric: str) -> str:
    """Where repeats count: the share of a list that its user already owns."""
    return f"owned@{metric.split('@')[1]}"
