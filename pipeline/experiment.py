"""The one place where a dataset, its split and the settings become fitted models."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import torch
from tqdm import tqdm

from pipeline.cluster.pool import LOCAL, ClusterOptions
from pipeline.datasets.dataset import Dataset
from pipeline.kernels.backend import choose_device
from pipeline.models import MODELS
from pipeline.models.common.base import DirectModel, Model
from pipeline.models.common.data import TrainingData
from pipeline.models.common.fits import Epoch, Fit, Trial
from pipeline.progress import progress
from pipeline.serving.recommender import Recommender
from pipeline.training.content import build_content
from pipeline.training.costs import Cost, MeteredPool
from pipeline.training.job import Job, fit_seeds, ignore
from pipeline.training.options import ContentOptions, FitOptions
from pipeline.training.validation import Validation

log = logging.getLogger(__name__)

ModelChoice = str | type[Model]


class Fitted(NamedTuple):
    model: Recommender
    fit: Fit
    job: Job
    costs: list[Cost]
    """Of all work so far, the earlier seeds' included."""


@dataclass(frozen=True)
class Experiment:
    """It makes every choice on validation rows. Only `refit` reads test rows, if there are any."""

    dataset: Dataset
    options: FitOptions = field(default_factory=FitOptions)
    content: ContentOptions = field(default_factory=ContentOptions)
    cluster: ClusterOptions = LOCAL

    @cached_property
    def known(self) -> Dataset:
        """What a model is fitted on, and may list."""
        return self.dataset.narrowed(self.options.cold_users, self.options.cold_items)

    def job(self, model: ModelChoice, on_all_rows: bool = False) -> Job:
        kind, device = MODELS.load(model), choose_device(self.options.device, for_training=True)
        dataset = self.dataset if on_all_rows else self.known
        catalogue, held_out = dataset.catalogue, dataset.rows("validation")
        rows, unlisted = dataset.events if on_all_rows else dataset.rows("train"), None
        if self.options.only_unseen_items and not on_all_rows:
            unlisted = torch.tensor(~catalogue.items.isin(held_out["item_id"]))
        content = build_content(dataset.features if kind.uses_content else {}, self.content, device)
        events = catalogue.numbered(rows).filter(["user", "item", "timestamp"])
        matrices = catalogue.matrix(rows), catalogue.ratings(rows)
        data = TrainingData(matrices[0], content, device, matrices[1], unlisted, events)
        validation = Validation(data, catalogue.held_out(held_out), self.options.training.metric)
        return Job(kind, data, validation, self.options.training)

    def fit(self, model: ModelChoice, identity: str | None = None) -> Iterator[Fitted]:
        """For each seed that matters. Under an `identity`, an interrupted search resumes."""
        kind, name, options = MODELS.load(model), MODELS.name_of(model), self.options
        wants_gpu = options.device != "cpu" and not issubclass(kind, DirectModel)
        jobs = MeteredPool(self.cluster.pool(partial(self.job, model), wants_gpu))
        catalogue = self.known.catalogue
        seen = catalogue.matrix(self.known.rows("train", *["validation"] * options.mask_validation))
        unlisted = torch.tensor(seen.sum(0) > 0) if options.only_unseen_items else None
        seeds = options.seeds if kind.uses_seed else options.seeds[:1]
        search = options.tuning, options.search_space, identity
        with progress(desc=name, total=options.training.epochs, delay=0.5) as bar:
            watch = ignore if jobs.is_remote else partial(_show, bar)
            for fit in fit_seeds(jobs, options.settings, seeds, *search, watch, _announce):
                log.info(f"{name}: validation {options.training.metric} {fit.validation:.2f}")
                chosen = name, fit.config.model_dump(mode="json"), fit.best_epoch, fit.scorer
                rows = catalogue, jobs.state.data.history, seen, self.dataset.titles, unlisted
                yield Fitted(Recommender(*chosen, *rows), fit, jobs.state, jobs.costs)

    def refit(self, fitted: Recommender, model: ModelChoice) -> Recommender:
        """On all rows, with the choices that were made on validation."""
        job = self.job(model, on_all_rows=True).for_epochs(fitted.epochs)
        return replace(
            fitted,
            scorer=job.fit(fitted.settings, self.options.seeds[0]).scorer,
            catalogue=self.dataset.catalogue,
            history=job.data.history,
            seen=job.data.matrix,
            unlisted=None,
        )


def _announce(trial: Trial) -> None:
    score = "" if trial.validation is None else f", validation {trial.validation:.2f}"
    log.info(f"Trial {trial.settings}: {trial.state}{score}")


def _show(bar: tqdm, epoch: Epoch) -> None:
    if epoch.validation is not None:
        bar.set_postfix(validation=f"{epoch.validation:.2f}", refresh=False)
    bar.update(epoch.number - bar.n)
