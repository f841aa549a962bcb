"""Fit any model: as it is, tuned, or as `auto`. Then fit it again on more rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
import torch

from pipeline.cluster.pool import Pool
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
    jobs = Pool(lambda: job)
    return next(fit_seeds(jobs, settings, [seed], tuning, space, identity, announce, watch))


def fit_seeds(
    jobs: Pool[Job],
    settings: dict[str, Any],
    seeds: Sequence[int],
    tuning: TuningOptions | None,
    space: Space | None,
    identity: str | None,
    announce: Callable[[Trial], None],
    watch: Watcher,
) -> Iterator[Fit]:
    """One fit for each seed. If the first seed searches, the others keep what it chose."""
    kind, searched = jobs.state.kind, None
    if space is None:
        space = {k: v for k, v in kind.config_class().space.items() if k not in settings}
    if kind is Auto:
        budget = {"seconds": tuning.seconds} if tuning else {}
        searched = jobs.submit(auto.fit, budget | settings, seeds[0], announce)()
    elif tuning and tuning.method != "none" and space:
        searched = Study(jobs, settings, tuning, seeds[0], identity, announce).run(space)
    if searched:
        yield searched
        settings, seeds = searched.config.model_dump(), seeds[1:]
    fit, observer = (auto.fit, announce) if kind is Auto else (Job.fit, watch)
    for pending in jobs.ahead(jobs.submit(fit, settings, seed, observer) for seed in seeds):
        yield pending()


def refit_model(job: Job, settings: dict[str, Any], epochs: int, seed: int) -> Fit:
    """With every choice as it was made before, so that the job may hold more rows."""
    return fit_model(job.for_epochs(epochs), settings, seed)
