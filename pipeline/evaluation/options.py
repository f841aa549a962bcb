"""The settings of an evaluation."""

import re
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from pipeline.settings import Settings

UserMetric = Literal["recall", "ndcg", "hr", "precision", "mrr", "graded_ndcg"]
CatalogueMetric = Literal["coverage", "gini", "long_tail"]
MAX_CUTOFF = 1000


def _user_metric_at_cutoff(key: str) -> str:
    found = re.fullmatch(r"(\w+)@([1-9]\d*)", key)
    if not found or found[1] not in get_args(UserMetric) or int(found[2]) > MAX_CUTOFF:
        valid = ", ".join(get_args(UserMetric))
        raise ValueError(f"{key!r} is not a metric such as ndcg@20. Valid: {valid}")
    return key


MetricKey = Annotated[str, AfterValidator(_user_metric_at_cutoff)]


class UserMetrics(Settings):
    metrics: list[MetricKey] = Field(min_length=1)


class AnswerOptions(Settings):
    tolerance: float = Field(0.02, ge=0, le=1)
    """The share of the best score that a cheaper option may lose."""


class EvaluationOptions(Settings):
    cutoffs: list[Annotated[int, Field(ge=1, le=MAX_CUTOFF)]] = Field([20], min_length=1)
    metrics: list[Literal[UserMetric, CatalogueMetric]] = Field(
        ["recall", "ndcg", "hr"], min_length=1
    )
    mask_validation: bool = True
    """Leave a user's validation items out of their test list."""
    cold_users: bool = True
    """Count users who have no training row."""
    cold_items: bool = True
    """Let items without a training row be recommended."""

    @property
    def keys(self) -> list[str]:
        return [f"{metric}@{cutoff}" for cutoff in self.cutoffs for metric in self.metrics]


def discovery_key(metric: str) -> str:
    """Where repeats count: the metric on what is new to each user."""
    return f"new_{metric}"


def owned_key(metric: str) -> str:
    """Where repeats count: the share of a list that its user already owns."""
    return f"owned@{metric.split('@')[1]}"
