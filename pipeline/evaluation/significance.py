"""Intervals and verdicts that cover both the choice of users and the choice of seeds."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE, POWER = 0.95, 0.8

Verdict = Literal["better", "worse", "no detectable difference", "needs more seeds"]


class Scores(NamedTuple):
    values: np.ndarray
    """seeds x users."""
    uses_seed: bool

    def equals(self, other: "Scores") -> bool:
        return np.array_equal(self.values, other.values)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    detectable: float
    """The smallest true difference that would be found four times in five."""
    covers_seeds: bool
    """False where one seed stands for a model that depends on it."""

    def reversed(self) -> "Estimate":
        return replace(self, value=-self.value, low=-self.high, high=-self.low)

    @property
    def verdict(self) -> Verdict:
        if not self.covers_seeds:
            return "needs more seeds"
        return (
            "better" if self.low > 0 else "worse" if self.high < 0 else "no detectable difference"
        )


def mean(scores: Scores) -> Estimate:
    return _estimate(scores.values.mean(0), [scores], 1)


def differences(pairs: list[tuple[Scores, Scores]]) -> list[Estimate]:
    """Second minus first. All intervals hold together, by Bonferroni's correction."""
    tests = sum(not old.equals(new) for old, new in pairs)
    return [
        Estimate(0, 0, 0, 0, covers_seeds=True)
        if old.equals(new)
        else _estimate(new.values.mean(0) - old.values.mean(0), [old, new], tests)
        for old, new in pairs
    ]


def _estimate(by_user: np.ndarray, sides: list[Scores], tests: int) -> Estimate:
    # Each source of noise: the variance that it adds to the mean, and its degrees of freedom.
    sources = [(_variance_of_mean(by_user), max(1.0, len(by_user) - 1))]
    by_seed = [(_variance_of_mean(side.values.mean(1)), len(side.values) - 1) for side in sides]
    if total := sum(variance for variance, _ in by_seed):
        welch = total**2 / sum(variance**2 / n for variance, n in by_seed if n)
        sources.append((total, welch))

    # Each source keeps its own t: pooling them would trust a few seeds that happen to agree.
    def reach(*levels: float) -> float:
        return math.sqrt(sum(v * stats.t.ppf(levels, freedom).sum() ** 2 for v, freedom in sources))

    level, value = 1 - (1 - CONFIDENCE) / 2 / tests, float(by_user.mean())
    enough = all(len(side.values) > 1 or not side.uses_seed for side in sides)
    return Estimate(value, value - reach(level), value + reach(level), reach(level, POWER), enough)


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1)) / len(values) if len(values) > 1 else 0.0
