"""The best option on validation, or a cheaper one that is shown to be nearly as good."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pipeline.evaluation.significance import Estimate, Scores, difference, mean

# Measured times vary from run to run, so those within this factor and a second count as equal.
_SAME_COST = 1.5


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
    effort: int = 0
    """The class of its model's cost."""
    unproven: Sequence[str] = ()
    """Its modalities that are controls, or that beat noise nowhere in the probe."""
    is_blind: bool = False
    """Whether it cannot score the items that the split holds out."""
    variant: str = ""
    """In a sweep, the other settings that tell it apart."""

    @cached_property
    def on_test(self) -> Estimate:
        return mean(self.test)


class Choice(NamedTuple):
    chosen: Option
    best: Option
    """On validation, among those that may be chosen."""
    against_best: Estimate
    undecided: Option | None
    """A cheaper one, whose loss the data shows to be neither within the tolerance nor beyond."""
    barred: Option | None
    """A better one on validation, which reads an unproven modality."""


def choose(options: Sequence[Option], tolerance: float) -> Choice:
    """It reads no test score. `tolerance` is the share of the best score that may be lost."""
    able = [x for x in options if not x.is_blind] or options
    allowed = [x for x in able if not x.unproven] or able
    best = max(allowed, key=_validation)
    gaps = {x: difference(best.validation, x.validation) for x in allowed}
    limit = -tolerance * _validation(best)
    chosen = _cheapest([x for x in allowed if gaps[x].low >= limit])
    possible = _cheapest([x for x in allowed if gaps[x].high >= limit])
    leader = max(able, key=_validation)
    return Choice(
        chosen=chosen,
        best=best,
        against_best=gaps[chosen],
        undecided=possible if gaps[possible].low < limit else None,
        barred=leader if _validation(leader) > _validation(best) else None,
    )


def _validation(option: Option) -> float:
    return option.validation.value


def _cheapest(options: Sequence[Option]) -> Option:
    most = _SAME_COST * min(x.encoding_seconds for x in options) + 1
    quick_to_encode = [x for x in options if x.encoding_seconds <= most]
    return min(quick_to_encode, key=lambda x: (x.effort, len(x.extractors), -_validation(x)))
