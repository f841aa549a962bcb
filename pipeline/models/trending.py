"""What sells now: the best-sellers, where a sale counts half as much after each half-life."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field

from pipeline.datasets.events import DAY, Events
from pipeline.models.common.base import Choices, DirectModel
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Growth, SameForAll
from pipeline.settings import Settings

HALF_LIVES = [0.25, 1, 3, 7, 14, 30, 60, 120, 365, 3650]


@dataclass(frozen=True)
class BestSellers(SameForAll, saved_as="BestSellers"):
    half_life_days: float

    @classmethod
    def of(cls, events: Events, half_life_days: float) -> "BestSellers":
        return cls(torch.tensor(best_sellers(events, half_life_days)), half_life_days)

    def grown(self, grow: Growth) -> "BestSellers":
        return self

    def following(self, events: Events) -> "BestSellers":
        return BestSellers.of(events, self.half_life_days)


def best_sellers(events: Events, half_life_days: float) -> np.ndarray:
    """Without times, all sales count alike."""
    return events.buyers(half_life_days * DAY)


def half_life_choices(data: TrainingData) -> Choices:
    return {"half_life_days": HALF_LIVES} if data.has_times else {}


class TrendingConfig(Settings):
    half_life_days: float = Field(14, gt=0)


class Trending(DirectModel):
    config: TrendingConfig
    effort = 0
    uses_seed = False
    relates_items = False

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        return half_life_choices(data)

    def fit(self) -> BestSellers:
        return BestSellers.of(self.data.log, self.config.half_life_days)
