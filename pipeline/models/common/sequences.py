"""Users' sequences, packed side by side into rows so that little is padding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.models.common.data import TrainingData


class Packed(NamedTuple):
    items: Tensor
    """rows x width, like the next two."""
    positions: Tensor
    owners: Tensor
    """The number of the sequence that fills a place, or -1."""

    @property
    def may_attend(self) -> Tensor:
        """rows x width x width: to itself and to earlier places of its own sequence."""
        return (self.owners[:, :, None] == self.owners[:, None, :]).tril()

    def to(self, device: torch.device) -> "Packed":
        return Packed._make(x.to(device) for x in self)


def pack(items: np.ndarray, starts: np.ndarray, lengths: np.ndarray, width: int) -> Packed:
    """The sequences `items[start : start + length]`, in their order."""
    firsts = np.empty(len(lengths), int)
    free = 0
    for number, length in enumerate(lengths.tolist()):
        if length > width - free % width:
            free += -free % width
        firsts[number] = free
        free += length
    owners = np.arange(len(lengths)).repeat(lengths)
    positions = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
    table = np.full((3, -(-max(1, free) // width) * width), [[0], [0], [-1]])
    table[:, firsts[owners] + positions] = items[starts[owners] + positions], positions, owners
    return Packed._make(torch.from_numpy(table).view(3, -1, width))


class NextItems:
    """An epoch's batches: packed sequences, and for each filled place the item that came next."""

    def __init__(self, data: TrainingData, width: int, batch_size: int) -> None:
        users, self._items = data.sequences
        self._users = users
        self._has_times = data.has_times
        self._width = width
        self._rows = max(1, batch_size // width)
        self._device = data.device
        # A long history is cut into pieces, from its end.
        after = np.bincount(users).cumsum()[users] - 1 - np.arange(len(users))
        is_first = np.diff(users, prepend=-1) != 0
        self._starts = np.flatnonzero((after > 0) & (is_first | (after % width == 0)))
        self._lengths = (after[self._starts] - 1) % width + 1

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[tuple[Packed, Tensor]]:
        items = self._items
        if not self._has_times:  # The file's order says nothing, and must not be learnt.
            items = items[np.lexsort((torch.rand(len(items)), self._users))]
        order = torch.randperm(len(self)).numpy()
        starts = self._starts[order]
        packed = pack(items, starts, self._lengths[order], self._width)
        for rows in zip(*(x.split(self._rows) for x in packed), strict=True):
            batch = Packed(*rows)
            filled = rows[2] >= 0
            places = starts[batch.owners[filled].numpy()] + batch.positions[filled].numpy()
            yield batch.to(self._device), torch.tensor(items[places + 1], device=self._device)
