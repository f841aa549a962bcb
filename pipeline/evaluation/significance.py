"""Intervals and verdicts that cover the draw of users, of items and of seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from pipeline.training.metrics import HeldOut

CONFIDENCE = 0.95
POWER = 0.8
# Items compete for the same places, which neither clustering covers.
MARGIN = 1.15

Verdict = Literal["better", "worse", "no detectable difference", "needs more seeds"]


class Scores(NamedTuple):
    """One metric of one model, row by row."""

    parts: np.ndarray
    """seeds x held-out rows. A seed's parts add up to its score."""
    users: np.ndarray
    items: np.ndarray
    shares: np.ndarray
    """What each row's part would be if every user scored 1."""
    uses_seed: bool = False
    luck_counts: int = 1
    """How often one piece of luck can count, in rows that share neither user nor item."""

    @classmethod
    def of(
        cls, held_out: HeldOut, ranks: np.ndarray, key: str, uses_seed: bool = False
    ) -> "Scores":
        """`ranks` has a row for each seed."""
        parts = np.stack([held_out.per_row(x, key) for x in ranks])
        return cls(parts, *held_out.pairs, held_out.shares, uses_seed)

    @classmethod
    def mean_of(cls, each: Sequence["Scores"]) -> "Scores":
        """Of one model on several sets of rows, which count equally."""
        parts, users, items, shares = (np.concatenate([x[n] for x in each], -1) for n in range(4))
        return cls(parts / len(each), users, items, shares / len(each), each[0].uses_seed)

    @property
    def value(self) -> float:
        return float(self.parts.sum(1).mean())

    @property
    def seeds(self) -> int:
        return len(self.parts)

    def equals(self, other: "Scores") -> bool:
        return np.array_equal(self.parts, other.parts)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    detectable: float
    """The smallest true difference that would be found four times in five."""
    covers_seeds: bool = True
    """False where one seed stands for a model that depends on it."""

    def reversed(self) -> "Estimate":
        return replace(self, value=-self.value, low=-self.high, high=-self.low)

    @property
    def verdict(self) -> Verdict:
        if not self.covers_seeds:
            return "needs more seeds"
        if self.low > 0:
            return "better"
        if self.high < 0:
            return "worse"
        return "no detectable difference"

    @property
    def finding(self) -> dict[str, Any]:
        numbers = {"difference": self.value, "low": self.low, "high": self.high}
        return numbers | {"verdict": self.verdict, "detectable": self.detectable}


NO_DIFFERENCE = Estimate(0.0, 0.0, 0.0, 0.0)


def mean(scores: Scores) -> Estimate:
    return _estimate(scores.parts.mean(0), [scores])


def difference(old: Scores, new: Scores) -> Estimate:
    """New minus old, on the same rows. It depends on no other comparison that is made."""
    if old.equals(new):
        return NO_DIFFERENCE
    return _estimate(new.parts.mean(0) - old.parts.mean(0), [old, new])


def _estimate(parts: np.ndarray, sides: list[Scores]) -> Estimate:
    value = float(parts.sum())
    # Each source of noise: the variance that it adds, and its degrees of freedom.
    sources = [_of_users_and_items(parts - value * sides[0].shares, sides[0])]
    by_seed = [(x.parts.sum(1).var(ddof=1) / x.seeds, x.seeds - 1) for x in sides if x.seeds > 1]
    if total := sum(variance for variance, _ in by_seed):
        sources.append((total, total**2 / sum(variance**2 / n for variance, n in by_seed)))

    # Each source keeps its own t: pooling them would trust a few seeds that happen to agree.
    def reach(*levels: float) -> float:
        return math.sqrt(sum(v * special.stdtrit(n, levels).sum() ** 2 for v, n in sources))

    level = (1 + CONFIDENCE) / 2
    enough = all(side.seeds > 1 or not side.uses_seed for side in sides)
    return Estimate(value, value - reach(level), value + reach(level), reach(level, POWER), enough)


def _of_users_and_items(errors: np.ndarray, rows: Scores) -> tuple[float, float]:
    """The two-way clustered variance of Cameron, Gelbach and Miller (2011)."""
    one_way = [_clustered(errors, groups) for groups in (rows.users, rows.items)]
    both = sum(variance for variance, _ in one_way) - float(errors @ errors)
    larger, freedom = max(one_way)
    return MARGIN**2 * rows.luck_counts * max(both, larger), freedom


def _clustered(errors: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Where a few groups hold most of the variance, it has few degrees of freedom."""
    squares = np.bincount(groups, errors)[np.bincount(groups) > 0] ** 2
    count = len(squares)
    spread = count * float(squares.var())
    freedom = 2 * float(squares.sum()) ** 2 / spread if spread else count
    return float(squares.sum()) * count / max(1, count - 1), max(1, min(count - 1, freedom))
