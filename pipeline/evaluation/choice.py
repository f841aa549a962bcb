"""The best option on validation, or a cheaper one that is shown to be nearly as good."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from pipeline.evaluation.significance import Estimate, Scores, difference, mean

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Option:
    """A model with its extractors, and what was measured for exactly that pair."""

    name: str
    """What the commands call it."""
    model: str
    extractors: Mapping[str, str]
    """By modality, those that the model read."""
    validation: Scores
    test: Scores
    encoding_seconds: float = 0
    training_seconds: float = 0
    """For one seed."""
    encoder_size: int = 0
    """Of its encoders together, in millions of parameters."""
    effort: int = 0
    """The class of its model's cost."""
    is_blind: bool = False
    """Whether it cannot score the items that the split holds out."""
    variant: str = ""
    """In a sweep, the other settings that tell it apart."""

    @cached_property
    def on_test(self) -> Estimate:
        return mean(self.test)

    @property
    def cost(self) -> tuple[int, int, int]:
        """Measured seconds would differ from run to run, and could flip the choice."""
        return self.encoder_size, self.effort, len(self.extractors)


class Choice(NamedTuple):
    chosen: Option
    best: Option
    """On validation."""
    against_best: Estimate
    undecided: Option | None
    """A cheaper one, whose loss the data shows to be neither within the tolerance nor beyond."""


def cheapest(near: Sequence[T], cost: Callable[[T], Any], score: Callable[[T], float]) -> T:
    """`near` holds the best, and those whose loss is shown to be within the tolerance."""
    return min(near, key=lambda x: (cost(x), -score(x)))


def choose(options: Sequence[Option], tolerance: float) -> Choice:
    """It reads no test score. `tolerance` is the share of the best score that may be lost."""

    def among(near: Sequence[Option]) -> Option:
        return cheapest(near, cost=lambda x: x.cost, score=lambda x: x.validation.value)

    best = max(options, key=lambda x: x.validation.value)
    gaps = {x: difference(best.validation, x.validation) for x in options}
    limit = -tolerance * best.validation.value
    chosen = among([x for x in options if gaps[x].low >= limit])
    possible = among([x for x in options if gaps[x].high >= limit])
    return Choice(chosen, best, gaps[chosen], undecided=None if possible is chosen else possible)
