"""The most popular items, the same for everyone."""

import torch

from pipeline.models.common.base import DirectModel
from pipeline.models.common.scorers import SameForAll


class Popularity(DirectModel):
    effort = 0
    uses_seed = False
    relates_items = False

    def fit(self) -> SameForAll:
        return SameForAll(torch.tensor(self.data.item_degrees))
