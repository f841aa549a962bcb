"""Buy it again: a user's own items, the most often taken first, and then recent popular ones."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.models.common.base import DirectModel
from pipeline.models.common.scorers import Scorer


@dataclass(frozen=True)
class Again(Scorer):
    counts: sparse.csr_array
    """users x items, with an empty last row for those who came later."""
    popular: Tensor
    """Below 1."""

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
        data = self.data
        ones = np.ones(len(data.sequences[0]), np.float32)
        counts = sparse.csr_array((ones, data.sequences), (data.users + 1, data.items))
        return Again(counts, torch.tensor(data.recent_degrees / (1 + data.recent_degrees.max())))
