"""Buy it again: a user's own items, the most often taken first, and then recent popular ones."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.datasets.events import Events
from pipeline.models.common.base import DirectModel
from pipeline.models.common.scorers import Scorer


@dataclass(frozen=True)
class Again(Scorer):
    counts: sparse.csr_array
    """users x items, with an empty last row for those who came later."""
    popular: Tensor
    """Below 1."""

    @classmethod
    def of(cls, events: Events) -> "Again":
        nobody = sparse.csr_array((1, events.shape[1]), dtype=np.float32)
        recent = events.faded_counts
        counts = sparse.vstack([events.counts, nobody], format="csr")
        return cls(counts, torch.tensor(recent / (1 + recent.max())))

    def following(self, events: Events) -> "Again":
        return Again.of(events)

    @property
    def reads_order(self) -> bool:
        return True

    def scores(self, users: np.ndarray, history: sparse.csr_array) -> Tensor:
        counts = self.counts[np.minimum(users, self.counts.shape[0] - 1)].toarray()
        steps = history.toarray()
        own = torch.tensor(counts.clip(1) + 1 / (1 + steps))
        return torch.where(torch.tensor(steps > 0), own, self.popular)


class BuyAgain(DirectModel):
    effort = 0
    uses_seed = False

    def fit(self) -> Again:
        return Again.of(self.data.log)
