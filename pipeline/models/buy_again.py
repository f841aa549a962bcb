"""Buy it again: a user's own items, of which older rows count for less, and then best-sellers."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor

from pipeline.datasets.events import DAY, Events, fading
from pipeline.models.common.base import Choices, DirectModel
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Growth, Scorer
from pipeline.models.trending import best_sellers, half_life_choices
from pipeline.settings import Settings

BEST_SELLERS_DAYS = 7


@dataclass(frozen=True)
class Again(Scorer, saved_as="Again"):
    counts: sparse.csr_array
    """users x items, with an empty last row for those who came later."""
    popular: Tensor
    """Below 1."""
    half_life_days: float = 0
    """0 where nothing fades: the fitted log had no times, or the saved file has no half-life."""

    @classmethod
    def of(cls, events: Events, half_life_days: float) -> "Again":
        counts = events.counts
        recent = events.faded_counts
        if half_life_days and "timestamp" in events:
            weights = fading(events.ages, half_life_days * DAY)
            counts = sparse.csr_array((weights, (events["user"], events["item"])), events.shape)
            # The logarithm tells old rows apart, and the shift keeps them above best-sellers.
            counts.data = np.float32(100 + np.log(counts.data + 1e-40))
            recent = best_sellers(events, BEST_SELLERS_DAYS)
        nobody = sparse.csr_array((1, events.shape[1]), dtype=np.float32)
        counts = sparse.vstack([counts, nobody], format="csr")
        return cls(counts, torch.tensor(recent / (1 + recent.max())), half_life_days)

    def grown(self, grow: Growth) -> "Again":
        return self

    def following(self, events: Events) -> "Again":
        return Again.of(events, self.half_life_days)

    @property
    def reads_order(self) -> bool:
        return True

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        counts = self.counts[np.minimum(users, self.counts.shape[0] - 1)].toarray()
        steps = history.toarray()
        # Ties go to the later item, or with fading to the better seller.
        ties = 1e-2 * self.popular.numpy() if self.half_life_days else 1 / (1 + steps)
        return torch.where(
            torch.tensor(steps > 0), torch.tensor(counts.clip(1) + ties), self.popular
        )


class BuyAgainConfig(Settings):
    half_life_days: float = Field(60, gt=0)


class BuyAgain(DirectModel):
    config: BuyAgainConfig
    effort = 0
    uses_seed = False
    relates_items = False

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        return half_life_choices(data)

    def fit(self) -> Again:
        return Again.of(self.data.log, self.config.half_life_days if self.data.has_times else 0)
