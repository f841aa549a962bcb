"""The best option on validation, or a cheaper one that is shown to be nearly as good."""

from collections.abc import Iterable, Mapping, Sequence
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
    lacks_lists: bool = False
    """Whether it has none for a product's page or a cart, in a shop where repeats flatter it."""
    meets_turnover: bool = False
    """Whether many rows are of new items, and it has content that is shown to place them."""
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
    unfit: Option | None
    """A better one on validation, which lacks some kinds of list or cannot list new items."""


def choose(options: Sequence[Option], tolerance: float) -> Choice:
    """It reads no test score. `tolerance` is the share of the best score that may be lost."""
    able = [x for x in options if not x.is_blind] or options
    proven = [x for x in able if not x.unproven] or able
    allowed = [x for x in proven if not x.lacks_lists] or proven
    best = _best(allowed)
    ahead = max(proven, key=_validation)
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
        barred=leader if _validation(leader) > _validation(ahead) else None,
        unfit=ahead if _validation(ahead) > _validation(best) and ahead is not chosen else None,
    )


def _best(options: Sequence[Option]) -> Option:
    """Where items turn over, one that can list no new item must be shown to be better."""
    best = max(options, key=_validation)
    ready = max((x for x in options if x.meets_turnover), key=_validation, default=best)
    return best if difference(ready.validation, best.validation).low > 0 else ready


def costs_about_the_least(seconds: float, among: Iterable[float]) -> bool:
    return seconds <= _SAME_COST * min(among) + 1


def _validation(option: Option) -> float:
    return option.validation.value


def _cheapest(options: Sequence[Option]) -> Option:
    costs = [x.encoding_seconds for x in options]
    quick_to_encode = [x for x in options if costs_about_the_least(x.encoding_seconds, costs)]
    return min(quick_to_encode, key=lambda x: (x.effort, len(x.extractors), -_validation(x)))
