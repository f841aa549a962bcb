"""Sets of graph nodes. Users come first; item i is node U + i."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.kernels.sampling import distinct


@dataclass(frozen=True)
class Nodes:
    """Distinct nodes in ascending order. A model computes one row for each."""

    index: Tensor
    users: Tensor
    items: Tensor
    """As item numbers, from 0."""

    def split(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The users' rows and the items' rows."""
        users, items = rows.split([len(self.users), len(self.items)])
        return users, items


@dataclass(frozen=True)
class Batch(Nodes):
    """The nodes of B triples (u, i, j). Each triple is three positions among those nodes."""

    user: Tensor
    positive: Tensor
    negative: Tensor
    counts: Tensor
    """How often each node occurs."""

    @classmethod
    def of(
        cls, users: Tensor, positives: Tensor, negatives: Tensor, shape: tuple[int, int]
    ) -> "Batch":
        """`negatives` is empty for a model that uses none."""
        user_count, item_count = shape
        nodes = torch.cat([users, positives + user_count, negatives + user_count])
        index, places, counts = distinct(nodes, user_count + item_count)
        first_item = int(torch.searchsorted(index, user_count))
        user, positive, negative = places.split([len(users), len(positives), len(negatives)])
        items = index[first_item:] - user_count
        return cls(index, index[:first_item], items, user, positive, negative, counts)

    @property
    def size(self) -> int:
        return len(self.user)

    def distinct(self, role: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct positions in `user`, `positive` or `negative`, and their counts."""
        positions, _, counts = distinct(role, len(self.index))
        return positions, counts
