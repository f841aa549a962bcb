"""What a fit gives, and what a model that searches among others may ask for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from scipy import sparse

from pipeline.models.common.scorers import Scorer
from pipeline.settings import Settings

if TYPE_CHECKING:
    from pipeline.models.common.base import Model
    from pipeline.models.common.blending.mixture import Contribution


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


@dataclass(frozen=True)
class Fit:
    config: Settings
    scorer: Scorer
    validation: float
    best_epoch: int = 0
    epochs: list[Epoch] = field(default_factory=list)
    trials: Sequence[Trial] = ()
    contributions: Sequence["Contribution"] = ()
    judged: Scorer | None = None
    """What stood in for `scorer` on validation, if that was fitted there."""


Announcer = Callable[[Trial], None]


class Judge(Protocol):
    rows: sparse.csr_array

    def __call__(self, scorer: Scorer) -> float: ...


class Trainer(Protocol):
    """Fits one kind of model, on fixed data."""

    @property
    def validation(self) -> Judge: ...

    def of(self, kind: "type[Model]", deadline: float = ..., **options: Any) -> "Trainer":
        """The same for another kind. `options` are keys of the `training` section."""

    def for_epochs(self, epochs: int) -> "Trainer": ...

    def fit(self, settings: dict[str, Any], seed: int) -> Fit: ...

    def tune(
        self, fixed: dict[str, Any], seed: int, announce: Announcer, **budget: float | None
    ) -> Fit: ...
