"""Fit one kind of model, as it is or tuned."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.cluster.pool import Pool
from pipeline.kernels.backend import keep_freed_memory, own_random_state
from pipeline.messages.errors import UserError
from pipeline.models.common.base import (
    BlendedModel,
    DirectModel,
    LoopModel,
    Model,
    SearchingModel,
)
from pipeline.models.common.data import TrainingData
from pipeline.models.common.fits import Announcer, Fit
from pipeline.settings import Settings, Space
from pipeline.store.files import digest
from pipeline.training.loop import Watcher, train
from pipeline.training.memory import naming_exhaustion, require_memory
from pipeline.training.options import TrainingOptions, TuningOptions
from pipeline.training.tuning import Search
from pipeline.training.validation import Validation


def ignore(_: object) -> None:
    pass


@dataclass(frozen=True)
class Job:
    """A kind of model, and all that it is fitted on."""

    kind: type[Model]
    data: TrainingData
    validation: Validation
    options: TrainingOptions
    deadline: float = math.inf
    """On `time.perf_counter`. Training ends with the batch that passes it."""
    checkpoints: Path | None = None
    """A folder that belongs to this data and code."""

    def of(self, kind: type[Model], deadline: float = math.inf, **options: Any) -> "Job":
        changed = self.options.model_copy(update=options)
        return replace(self, kind=kind, options=changed, deadline=deadline)

    def for_epochs(self, epochs: int) -> "Job":
        """Exactly so many, with no choice left to validation."""
        return self.of(self.kind, epochs=max(1, epochs), validate_every=max(1, epochs))

    def fit(
        self,
        settings: dict[str, Any],
        seed: int,
        watch: Watcher = ignore,
        announce: Announcer = ignore,
    ) -> Fit:
        if self.kind.uses_content and self.kind.needs_content and not self.data.content.modalities:
            raise UserError(f"{self.kind.__name__} needs item features, but there are none.")
        config = self.kind.config_class().parse(settings)
        batch = self.options.batch(self.data.matrix.nnz, self.kind.most_steps)
        require_memory(self.kind, config, self.data, batch)
        keep_freed_memory()
        with own_random_state(seed, self.data.device), naming_exhaustion(self.kind):
            match model := self.kind(config, self.data):
                case DirectModel():
                    scorer = model.fit()
                    return Fit(config, scorer, self.validation(scorer))
                case BlendedModel():
                    config, scorer, parts, judged = model.fit(self.validation.rows, self.deadline)
                    score = self.validation(judged or scorer)
                    return Fit(config, scorer, score, contributions=parts, judged=judged)
                case SearchingModel():
                    return model.fit(self, seed, announce)
                case LoopModel():
                    model.to(self.data.device)
                    file = self._checkpoint_file(config, seed)
                    return train(model, self.validation, self.options, self.deadline, watch, file)
        raise UserError(f"{self.kind.__name__} must extend DirectModel or TrainedModel.")

    def _checkpoint_file(self, config: Settings, seed: int) -> Path | None:
        fit = self.kind.__qualname__, config.model_dump_json(), self.options.model_dump(), seed
        return self.checkpoints / digest(fit)[:32] if self.checkpoints else None

    def tune(self, fixed: dict[str, Any], seed: int, announce: Announcer, **budget: Any) -> Fit:
        options = TuningOptions(method="optuna", **budget)
        return Search(Pool(lambda: self), fixed, options, seed, None, announce).run(
            self.space(fixed)
        )

    def space(self, fixed: dict[str, Any]) -> Space:
        """The model's own, without what is fixed."""
        return {k: v for k, v in self.kind.config_class().space.items() if k not in fixed}
