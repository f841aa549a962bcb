"""What a model is: fitted directly, or trained by the shared loop."""

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn

from pipeline.messages.errors import UserError
from pipeline.models.common.batches import Batch, Nodes
from pipeline.models.common.data import TrainingData
from pipeline.models.common.fits import Announcer, Contribution, Fit, Judge
from pipeline.models.common.sampler import BatchSampler, Sampler
from pipeline.models.common.scorers import Embeddings, Scorer
from pipeline.settings import Settings, Space, log_range

# By setting, or `setting.key`: values in ascending order, among which is the default, or else 1.
Choices = dict[str, Sequence[float]]


class Model:
    """A subclass annotates `config` with its own settings class."""

    config: Any
    uses_content: ClassVar[bool] = False
    needs_content: ClassVar[bool] = True
    """Whether a model that uses content cannot do without."""
    content_needs_rows: ClassVar[bool] = False
    """Whether an item's features count only once the item has training rows."""
    uses_seed: ClassVar[bool] = True
    """Whether another seed can give another result."""
    relates_items: ClassVar[bool] = True
    """Whether it can fill the list of a product's page or of a cart."""
    effort: ClassVar[int] = 1
    """Its class of cost, from 0 for counting to 4 for a search. Times would vary between runs."""
    most_steps: ClassVar[int] = 128
    """In an epoch, unless a batch size is set. A graph model's step crosses the whole graph."""

    def __init__(self, config: Settings, data: TrainingData) -> None:
        super().__init__()
        self.config = config
        self.data = data

    @classmethod
    def config_class(cls) -> type[Settings]:
        owner = next(base for base in cls.__mro__ if "config" in inspect.get_annotations(base))
        found = inspect.get_annotations(owner)["config"]
        if isinstance(found, str):  # Under `from __future__ import annotations`.
            with suppress(AttributeError):
                found = attrgetter(found.strip("'"))(sys.modules[owner.__module__])
        if not (inspect.isclass(found) and issubclass(found, Settings)):
            raise UserError(
                f"{cls.__name__} must annotate `config` with a subclass of Settings that stands "
                "at the top level of its module."
            )
        return found

    @classmethod
    def reads_content(cls, config: Any) -> bool:
        """Under these settings."""
        return cls.uses_content

    @classmethod
    def scores_unseen_items(cls, data: TrainingData) -> bool:
        return cls.uses_content and bool(data.content.modalities) and not cls.content_needs_rows

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        """The few settings that it chooses on validation, unless they are given or tuned."""
        return {}

    @classmethod
    def bytes_needed(cls, config: Any, data: TrainingData) -> int:
        """Roughly the most that fitting adds to the data and the features."""
        return 100 * data.matrix.nnz


class DirectModel(Model, ABC):
    config: Settings

    @abstractmethod
    def fit(self) -> Scorer: ...


class Blended(NamedTuple):
    config: Settings
    """With all that was fitted, so that fitting with it again chooses nothing."""
    scorer: Scorer
    contributions: Sequence[Contribution] = ()
    judged: Scorer | None = None
    """What stands in for it on validation, if it was fitted there."""


class BlendedModel(Model, ABC):
    effort = 2

    @abstractmethod
    def fit(self, validation: sparse.csr_array, deadline: float) -> Blended:
        """`deadline` is a time on `time.perf_counter`, or infinity."""


class Trainer(Protocol):
    """Fits one kind of model, on fixed data."""

    @property
    def validation(self) -> Judge: ...

    def of(self, kind: type[Model], deadline: float = ..., **options: Any) -> "Trainer":
        """The same for another kind. `options` are keys of the `training` section."""

    def for_epochs(self, epochs: int) -> "Trainer": ...

    def fit(self, settings: dict[str, Any], seed: int) -> Fit: ...

    def tune(
        self, fixed: dict[str, Any], seed: int, announce: Announcer, **budget: float | None
    ) -> Fit: ...


class SearchingModel(Model, ABC):
    """It fits other models. `tuning.seconds` sets its `seconds`. Later seeds keep its choice."""

    effort = 4

    @abstractmethod
    def fit(self, trainer: Trainer, seed: int, announce: Announcer) -> Fit: ...


class LoopConfig(Settings):
    factors: int = Field(64, ge=1)
    learning_rate: float = Field(0.003, gt=0)
    learning_rate_decay: float = Field(1.0, gt=0, le=1)
    """The factor by which the rate falls over 50 epochs."""


class TrainedConfig(LoopConfig):
    regularization: float = Field(1e-3, ge=0)
    """λ."""
    sampler: Sampler = "edge"

    space: ClassVar[Space] = {
        "learning_rate": log_range(3e-4, 2e-2),
        "regularization": log_range(1e-5, 0.1),
    }


class LoopModel(Model, nn.Module, ABC):
    """Trained by the shared loop."""

    config: LoopConfig
    effort = 3
    peak_tables: ClassVar[int] = 18
    """How many tables of nodes x factors are alive at the peak of a step."""

    @classmethod
    def bytes_needed(cls, config: LoopConfig, data: TrainingData) -> int:
        floats = cls.peak_tables * (data.users + data.items) * config.factors
        if cls.uses_content:  # A joined copy, or a trainable one with Adam's state.
            floats += (4 if data.content.trainable else 1) * data.items * data.content.width
        return 4 * floats + 200 * data.matrix.nnz

    @classmethod
    def step_bytes(cls, config: LoopConfig, data: TrainingData, batch: int) -> int:
        """What PyTorch's own operations add: Adam's moments and copies, and the activations."""
        width = data.content.width if cls.uses_content else 0
        weights = (data.users + data.items + width) * config.factors
        weights += data.items * width * data.content.trainable
        activations = 3 * batch * (width + cls.peak_tables * config.factors)
        return 4 * (5 * weights + activations + 2 * data.matrix.nnz * config.factors)

    @abstractmethod
    def batches(self, size: int) -> Iterable[Any]:
        """Each pass over them is an epoch."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def scorer(self) -> Scorer: ...

    def start_epoch(self) -> None:
        """Draw what stays fixed for an epoch."""


class TrainedModel(LoopModel, ABC):
    """Scores by the inner product of a user's and an item's row of one table, Z."""

    config: TrainedConfig
    uses_negatives: ClassVar[bool] = True

    @abstractmethod
    def forward(self, nodes: Nodes) -> Tensor:
        """These nodes' rows of Z."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def batches(self, size: int) -> BatchSampler:
        return BatchSampler(self.data, self.config.sampler, size, self.uses_negatives)

    @torch.no_grad()
    def scorer(self) -> Embeddings:
        self.eval()
        users, items = self.data.all_nodes.split(self(self.data.all_nodes))
        self.train()
        return Embeddings(users.clone(), items.clone())
