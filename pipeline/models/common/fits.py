"""What a fit gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from scipy import sparse

from pipeline.models.common.scorers import Scorer
from pipeline.settings import Settings


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    seconds: float
    """Without compilation and validation."""
    validation: float | None
    cost_seconds: float = 0
    """The same in processor time, on a CPU."""


@dataclass(frozen=True)
class Trial:
    settings: dict[str, Any]
    state: str
    """complete, pruned, out of time, out of memory or diverged."""
    validation: float | None
    seconds: float
    curve: list[tuple[int, float]]


class Contribution(NamedTuple):
    expert: str
    share: float
    """Percent of the variance of the blended scores among a user's candidates."""
    ndcg_lost_without: float
    """Points of validation nDCG@20, with the other terms left as they are."""


@dataclass(frozen=True)
class Fit:
    config: Settings
    scorer: Scorer
    validation: float
    best_epoch: int = 0
    epochs: list[Epoch] = field(default_factory=list)
    trials: Sequence[Trial] = ()
    contributions: Sequence[Contribution] = ()
    judged: Scorer | None = None
    """What stood in for `scorer` on validation, if that was fitted there."""
    behind: str | None = None
    """The baseline for whose lead it got no search and no further seed."""


Announcer = Callable[[Trial], None]


class Judge(Protocol):
    rows: sparse.csr_array

    def __call__(self, scorer: Scorer) -> float: ...
