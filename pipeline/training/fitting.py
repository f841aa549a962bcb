"""Fit any model: as it is, tuned, or as `auto`. Then fit it again on more rows."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import torch

from pipeline.datasets.catalogue import Catalogue
from pipeline.models.auto import Auto
from pipeline.models.common.base import Model
from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData
from pipeline.settings import Space
from pipeline.training import auto
from pipeline.training.loop import Fit, Job, Trial, Watcher
from pipeline.training.options import TrainingOptions, TuningOptions
from pipeline.training.tuning import Study
from pipeline.training.validation import Validation


def build_job(
    kind: type[Model],
    catalogue: Catalogue,
    train: pd.DataFrame,
    validation: pd.DataFrame,
    content: Content,
    device: torch.device,
    options: TrainingOptions,
    only_unseen_items: bool = False,
) -> Job:
    """With `only_unseen_items`, the validation rows' items are ranked among themselves."""
    others = ~catalogue.items.isin(validation["item_id"])
    unlisted = torch.tensor(others) if only_unseen_items else None
    data = TrainingData(
        catalogue.matrix(train), content, device, catalogue.ratings(train), unlisted
    )
    return Job(
        kind, data, Validation(data, catalogue.held_out(validation), options.metric), options
    )


def fit_model(
    job: Job,
    settings: dict[str, Any],
    seed: int,
    tuning: TuningOptions | None = None,
    space: Space | None = None,
    identity: str | None = None,
    announce: Callable[[Trial], None] = lambda trial: None,
    watch: Watcher = lambda epoch: None,
) -> Fit:
    """`identity` names the data and code, so that trials can be journalled and resumed."""
    if job.kind is Auto:
        budget = {"seconds": tuning.seconds} if tuning else {}
        return auto.fit(job, budget | settings, seed, announce)
    if space is None:
        space = {k: v for k, v in job.kind.config_class().space.items() if k not in settings}
    if tuning is None or tuning.method == "none" or not space:
        return job.fit(settings, seed, watch)
    return Study(job, settings, tuning, seed, identity, announce).run(space)


def refit_model(job: Job, settings: dict[str, Any], epochs: int, seed: int) -> Fit:
    """With every choice as it was made before, so that the job may hold more rows."""
    return fit_model(job.for_epochs(epochs), settings, seed)
