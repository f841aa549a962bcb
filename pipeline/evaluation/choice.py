"""The cheapest option that is not detectably worse than the best."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pipeline.evaluation.significance import Estimate, Scores, difference

# Where a loss of this share of the best score could go unseen, a missing verdict says too little.
LARGEST_UNSEEN_LOSS = 0.15
# Measured times vary from run to run, so those within this factor and a second count as equal.
_SAME_COST = 1.5


class Option(NamedTuple):
    label: Any
    scores: Scores
    """Never on test rows."""
    encoding_seconds: float = 0
    modalities: int = 0
    effort: int = 0
    """The class of its model's cost."""


class Choice(NamedTuple):
    chosen: Any
    best: Any
    """Both are labels."""
    against_best: Estimate
    is_unsure: bool
    """Whether a cheaper option was passed over because the data is too small to judge it."""


def choose(options: Sequence[Option]) -> Choice:
    best = max(options, key=lambda x: x.scores.value)
    gaps = [(option, difference(best.scores, option.scores)) for option in options]
    not_worse = [(option, gap) for option, gap in gaps if gap.high >= 0]
    limit = LARGEST_UNSEEN_LOSS * best.scores.value
    chosen, gap = _cheapest([(option, gap) for option, gap in not_worse if gap.detectable <= limit])
    return Choice(chosen.label, best.label, gap, _cheapest(not_worse)[0] is not chosen)


def _cheapest(found: list[tuple[Option, Estimate]]) -> tuple[Option, Estimate]:
    most = _SAME_COST * min(option.encoding_seconds for option, _ in found) + 1
    cheap = [(option, gap) for option, gap in found if option.encoding_seconds <= most]
    return min(cheap, key=lambda x: (x[0].effort, x[0].modalities, -x[0].scores.value))
