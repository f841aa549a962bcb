"""Fill one list under a shop's caps and boosts."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from pipeline.models.common.scorers import Lists, Ranker, rows_of

_FIRST_DEPTH = 64
# Items with their scores, best first.
_Ranking = Iterator[tuple[int, float]]


class Cap(NamedTuple):
    groups: sparse.csr_array
    """items x groups. An item may be in several, or in none."""
    most: int


class Quota(NamedTuple):
    matches: np.ndarray
    places: int


class Arrangement:
    def __init__(self, ranker: Ranker, excluded: np.ndarray, caps: Sequence[Cap]) -> None:
        self._ranker = ranker
        self._excluded = excluded.copy()
        self._caps = caps
        self._counts = [np.zeros(cap.groups.shape[1], int) for cap in caps]

    def page(self, k: int, offset: int, quotas: Sequence[Quota]) -> Lists:
        """Every page has its quotas and shares no item with an earlier one. Caps span them all."""
        boosted = [(quota, self._ranking(quota.matches)) for quota in quotas]
        plain = self._ranking(among=None)
        earlier = [offset]
        if quotas:
            pages, rest = divmod(offset, k)
            earlier = [rest, *repeat(k, pages)]
        for size in earlier:
            if size and not self._fill(size, boosted, plain):
                break
        found = sorted(self._fill(k, boosted, plain).items(), key=lambda x: (-x[1], x[0]))
        found += [(-1, -np.inf)] * (k - len(found))
        items, scores = zip(*found, strict=True)
        return Lists(np.array([items]), np.array([scores], np.float32))

    def _fill(
        self, size: int, boosted: Sequence[tuple[Quota, _Ranking]], plain: _Ranking
    ) -> dict[int, float]:
        taken: dict[int, float] = {}
        for quota, ranking in boosted:
            lacking = quota.places - int(quota.matches[list(taken)].sum())
            taken |= self._best(min(lacking, size - len(taken)), ranking)
        return taken | self._best(size - len(taken), plain)

    def _best(self, count: int, ranking: _Ranking) -> dict[int, float]:
        taken: dict[int, float] = {}
        while len(taken) < count and (found := next(ranking, None)):
            item, score = found
            if not self._excluded[item] and self._admits(item):
                taken[item] = score
        return taken

    def _ranking(self, among: np.ndarray | None) -> _Ranking:
        """It goes on from page to page, because each ranking passes over all items."""
        depth = _FIRST_DEPTH
        while True:
            excluded = self._excluded if among is None else self._excluded | ~among
            lists = self._ranker(min(depth, len(excluded)), torch.from_numpy(excluded))
            for item, score in zip(lists.items[0].tolist(), lists.scores[0].tolist(), strict=True):
                if item < 0:
                    return
                yield item, score
            self._close_full_groups()
            depth *= 2

    def _admits(self, item: int) -> bool:
        """It is never looked at again, either way."""
        self._excluded[item] = True
        groups = [rows_of(cap.groups, np.array([item])).indices for cap in self._caps]
        counted = list(zip(self._caps, self._counts, groups, strict=True))
        if any((counts[own] >= cap.most).any() for cap, counts, own in counted):
            return False
        for _, counts, own in counted:
            counts[own] += 1
        return True

    def _close_full_groups(self) -> None:
        for cap, counts in zip(self._caps, self._counts, strict=True):
            self._excluded |= cap.groups @ (counts >= cap.most)
