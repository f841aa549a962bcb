"""Fill one list under a shop's caps and boosts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch

from pipeline.models.common.scorers import Lists, Ranker

_FIRST_DEPTH = 64
# Items with their scores, best first.
_Ranking = Iterator[tuple[int, float]]


class Cap(NamedTuple):
    groups: np.ndarray
    """Each item's, or -1 for one that no cap holds back."""
    most: int


class Quota(NamedTuple):
    matches: np.ndarray
    places: int


class Arrangement:
    def __init__(self, ranker: Ranker, excluded: np.ndarray, caps: Sequence[Cap]) -> None:
        self._ranker = ranker
        self._excluded = excluded.copy()
        self._caps = caps
        self._counts = [Counter[int]() for _ in caps]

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
        groups = [int(cap.groups[item]) for cap in self._caps]
        counted = list(zip(self._caps, self._counts, groups, strict=True))
        if any(group >= 0 and counts[group] >= cap.most for cap, counts, group in counted):
            return False
        for _, counts, group in counted:
            counts[group] += 1
        return True

    def _close_full_groups(self) -> None:
        for cap, counts in zip(self._caps, self._counts, strict=True):
            is_full = np.zeros(len(cap.groups) + 1, bool)
            is_full[[group for group, n in counts.items() if group >= 0 and n >= cap.most]] = True
            self._excluded |= is_full[cap.groups]
