"""Intervals and verdicts that cover the draw of users, of items and of seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from pipeline.training.metrics import HeldOut

CONFIDENCE = 0.95
POWER = 0.8
# Items compete for the same places, which neither clustering covers.
MARGIN = 1.15

Verdict = Literal["better", "worse", "no detectable difference", "needs more seeds"]
Test = Literal["clustered", "t-test"]
# No p-value is told apart from 0 below this.
_SMALLEST_P = 1e-15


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

    @classmethod
    def average(cls, each: Sequence["Scores"]) -> "Scores":
        """Of several models on the same rows, seed by seed. One without a seed stands for all."""
        seeds = min((x.seeds for x in each if x.uses_seed), default=1)
        parts = [np.broadcast_to(x.parts[:seeds], (seeds, x.parts.shape[1])) for x in each]
        return each[0]._replace(parts=np.mean(parts, 0), uses_seed=any(x.uses_seed for x in each))

    @property
    def value(self) -> float:
        return float(self.parts.sum(1).mean())

    @property
    def seeds(self) -> int:
        return len(self.parts)

    def equals(self, other: "Scores") -> bool:
        return np.array_equal(self.parts, other.parts)


class Noise(NamedTuple):
    """What one independent draw adds to the variance."""

    by_source: dict[str, float]
    freedom: float

    @property
    def variance(self) -> float:
        return sum(self.by_source.values())


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    detectable: float
    """The smallest true difference that would be found four times in five."""
    covers_seeds: bool = True
    """False where one seed stands for a model that depends on it."""
    noises: Sequence[Noise] = ()

    @classmethod
    def of(cls, value: float, noises: Sequence[Noise], covers_seeds: bool = True) -> "Estimate":
        tail = (1 - CONFIDENCE) / 2
        reach = _reach(noises, tail)
        detectable = _reach(noises, tail, 1 - POWER)
        return cls(value, value - reach, value + reach, detectable, covers_seeds, noises)

    @cached_property
    def p(self) -> float:
        """Two-sided: the level at which the interval just touches zero."""
        from scipy.optimize import brentq  # Slow to import, and most runs need no p-value.

        def beyond(log_p: float) -> float:
            return _reach(self.noises, math.exp(log_p) / 2) - abs(self.value)

        least = math.log(_SMALLEST_P)
        if beyond(0) >= 0:
            return 1.0
        return math.exp(brentq(beyond, least, 0)) if beyond(least) > 0 else _SMALLEST_P

    @property
    def shares(self) -> dict[str, float]:
        """Of the variance, by source."""
        total = sum(noise.variance for noise in self.noises) or 1
        return {name: x / total for noise in self.noises for name, x in noise.by_source.items()}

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
    """No score lies below 0 or above 100, so neither does its interval."""
    estimate = _estimate(scores.parts.mean(0), [scores])
    return replace(estimate, low=max(estimate.low, 0), high=min(estimate.high, 100))


def difference(old: Scores, new: Scores) -> Estimate:
    """New minus old, on the same rows. It depends on no other comparison that is made."""
    if old.equals(new):
        return NO_DIFFERENCE
    return _estimate(new.parts.mean(0) - old.parts.mean(0), [old, new])


def over_users(old: Scores, new: Scores) -> Estimate:
    """The paired t-test on the users' means over the seeds. It takes items and seeds as fixed."""
    weights = np.bincount(old.users, old.shares)
    gaps = np.bincount(old.users, new.parts.mean(0) - old.parts.mean(0))
    gaps = gaps[weights > 0] * np.count_nonzero(weights)
    variance = float(gaps.var(ddof=1)) / len(gaps) if len(gaps) > 1 else 0
    return Estimate.of(float(gaps.mean()), [Noise({"users": variance}, max(1, len(gaps) - 1))])


TESTS = {"clustered": difference, "t-test": over_users}


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for their number, by the step-down method of Holm (1979)."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist()


def _estimate(parts: np.ndarray, sides: list[Scores]) -> Estimate:
    value = float(parts.sum())
    noises = [_of_users_and_items(parts - value * sides[0].shares, sides[0])]
    by_seed = [(x.parts.sum(1).var(ddof=1) / x.seeds, x.seeds - 1) for x in sides if x.seeds > 1]
    if total := float(sum(variance for variance, _ in by_seed)):
        freedom = total**2 / sum(variance**2 / n for variance, n in by_seed)
        noises.append(Noise({"seeds": total}, freedom))
    return Estimate.of(value, noises, all(side.seeds > 1 or not side.uses_seed for side in sides))


def _reach(noises: Sequence[Noise], *tails: float) -> float:
    """Each noise keeps its own t: pooling them would trust a few seeds that happen to agree."""
    return math.sqrt(sum(x.variance * special.stdtrit(x.freedom, tails).sum() ** 2 for x in noises))


def _of_users_and_items(errors: np.ndarray, rows: Scores) -> Noise:
    """The two-way clustered variance of Cameron, Gelbach and Miller (2011).

    It is divided between the two as their one-way variances are.
    """
    one_way = {"users": _clustered(errors, rows.users), "items": _clustered(errors, rows.items)}
    total = sum(variance for variance, _ in one_way.values())
    larger, freedom = max(one_way.values())
    variance = MARGIN**2 * rows.luck_counts * max(total - float(errors @ errors), larger)
    return Noise({name: variance * x / (total or 1) for name, (x, _) in one_way.items()}, freedom)


def _clustered(errors: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Where a few groups hold most of the variance, it has few degrees of freedom."""
    squares = np.bincount(groups, errors)[np.bincount(groups) > 0] ** 2
    count = len(squares)
    spread = count * float(squares.var())
    freedom = 2 * float(squares.sum()) ** 2 / spread if spread else count
    return float(squares.sum()) * count / max(1, count - 1), max(1, min(count - 1, freedom))
