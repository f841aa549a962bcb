"""An epoch's triples, drawn at once on the training device."""

from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor

from pipeline.kernels.sampling import negatives
from pipeline.messages.errors import UserError
from pipeline.models.common.batches import Batch
from pipeline.models.common.data import TrainingData

Sampler = Literal["edge", "user", "distinct_user"]


class BatchSampler:
    def __init__(self, data: TrainingData, kind: Sampler, size: int, with_negatives: bool) -> None:
        self._seen = data.interactions.pattern
        self._kind = kind
        self._with_negatives = with_negatives
        # An item without training rows is unknown, not disliked, so it is never a negative.
        self._candidates = torch.tensor(data.item_degrees.nonzero()[0], device=data.device)
        self._degrees = self._seen.starts.diff()
        usable = (self._degrees > 0) & (self._degrees < len(self._candidates))
        self._users = usable.nonzero()[:, 0]
        self._edges = usable[self._seen.sources].nonzero()[:, 0]
        if not len(self._users):
            raise UserError("Every user has every item, so there is nothing to rank. Add items.")
        self._size = min(size, len(self._users)) if kind == "distinct_user" else size

    def __iter__(self) -> Iterator[Batch]:
        edges = self._draw_edges()
        users, positives = self._seen.sources[edges], self._seen.targets[edges]
        drawn = (
            negatives(self._seen, users, self._candidates) if self._with_negatives else users[:0]
        )
        for start in range(0, len(edges), self._size):
            part = slice(start, start + self._size)
            yield Batch.of(users[part], positives[part], drawn[part], self._seen.shape)

    def _draw_edges(self) -> Tensor:
        count = len(self._edges)
        device = self._edges.device
        if self._kind == "edge":
            return self._edges[torch.randperm(count, device=device)]
        if self._kind == "user":
            picks = torch.randint(len(self._users), (count,), device=device)
        else:
            batches = range(0, count, self._size)
            shuffles = [
                torch.randperm(len(self._users), device=device)[: self._size] for _ in batches
            ]
            picks = torch.cat(shuffles)[:count]
        users = self._users[picks]
        # MPS cannot be trusted with integers of this size.
        degrees = self._degrees[users].to("cpu" if device.type == "mps" else device)
        offsets = torch.randint(2**62, (count,), device=degrees.device) % degrees
        return self._seen.starts[users] + offsets.to(device)
