"""The one place where a dataset, its split and the settings become fitted models."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from scipy import sparse
from tqdm import tqdm

from pipeline.cluster.options import LOCAL, ClusterOptions
from pipeline.datasets.dataset import PARTS, Dataset
from pipeline.kernels.backend import choose_device
from pipeline.models import MODELS
from pipeline.models.common.base import BlendedModel, DirectModel, Model
from pipeline.models.common.data import TrainingData
from pipeline.models.common.fits import Epoch, Fit, Trial
from pipeline.models.common.scorers import ones_like
from pipeline.progress import progress
from pipeline.saved.content import ItemContent
from pipeline.saved.encoders import Encoder
from pipeline.saved.growing import with_users
from pipeline.models.common.newcomers import calibrated
from pipeline.saved.recommender import Recommender
from pipeline.training.content import build_content
from pipeline.training.costs import Cost, MeteredPool
from pipeline.training.job import Job, ignore
from pipeline.training.seeds import fit_seeds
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
    seed: int


@dataclass(frozen=True)
class Experiment:
    """It makes every choice on validation rows. Only `refit` reads test rows, if there are any."""

    dataset: Dataset
    options: FitOptions = field(default_factory=FitOptions)
    content: ContentOptions = field(default_factory=ContentOptions)
    cluster: ClusterOptions = LOCAL
    checkpoints: Path | None = None
    """A folder that belongs to this data and code, from which a killed fit goes on."""

    @cached_property
    def known(self) -> Dataset:
        """Whom and what lists may hold."""
        return self.dataset.narrowed(self.options.cold_users, self.options.cold_items)

    def in_window(self, number: int) -> "Experiment":
        """With what was known before that test period, counted from 1."""
        dataset = self.dataset.window(number)
        users = [dataset.rows(part)["user_id"] for part in ("train", "validation")]
        if self.options.catches_up and not users[1].isin(users[0].unique()).any():
            log.warning("No user returns in the validation period, so each one's last row serves.")
            rows = dataset.rows("train", "validation")
            is_last = rows["user_id"].duplicated() & ~rows["user_id"].duplicated(keep="last")
            labels = is_last.map({True: "validation", False: "train"})
            dataset = replace(dataset, events=rows.assign(split=labels))
        return replace(self, dataset=dataset)

    def only(self, modalities: Collection[str]) -> "Experiment":
        """As if the other modalities had no extractor."""
        features = {m: x for m, x in self.dataset.features.items() if m in modalities}
        return replace(self, dataset=replace(self.dataset, features=features))

    def smaller_sets(self, model: ModelChoice) -> list[tuple[str, ...]]:
        """Of modalities, for a model that is cheap to fit: all but one, one alone, and none."""
        kind = MODELS.load(model)
        if not kind.uses_content or not issubclass(kind, DirectModel | BlendedModel):
            return []
        every = tuple(self.dataset.features)
        sets = [tuple(m for m in every if m != absent) for absent in every]
        sets += [(m,) for m in every]
        sets.append(())
        least = 1 if kind.needs_content else 0
        return [x for x in dict.fromkeys(sets) if least <= len(x) < len(every)]

    def job(self, model: ModelChoice, on_all_rows: bool = False) -> Job:
        kind, device = MODELS.load(model), choose_device(self.options.device, for_training=True)
        dataset = self.fitted_on(kind, on_all_rows)
        catalogue, held_out = dataset.catalogue, dataset.rows("validation")
        rows, unlisted = dataset.events if on_all_rows else dataset.rows("train"), None
        if self.options.only_unseen_items and not on_all_rows:
            unlisted = torch.tensor(~catalogue.items.isin(held_out["item_id"]))
        content = build_content(dataset.features if kind.uses_content else {}, self.content, device)
        events = catalogue.numbered(rows).filter(["user", "item", "timestamp"])
        matrix, ratings = catalogue.matrix(rows), catalogue.ratings(rows)
        data = TrainingData(
            matrix, content, device, ratings, unlisted, events, self.options.repeats
        )
        # With every row fitted no choice is left, and one row spares ranking for all.
        held_out = rows.tail(1) if on_all_rows else self._sampled(held_out)
        validation = Validation(data, catalogue.held_out(held_out), self.options.training.metric)
        folder = self.checkpoints and self.checkpoints / f"{len(rows)} rows"
        return Job(kind, data, validation, self.options.training, checkpoints=folder)

    def _sampled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The same users for every model, so that their scores can be paired."""
        users, most = rows["user_id"].drop_duplicates(), self.options.training.validation_users
        if not 0 < most < len(users):
            return rows
        users = users[users.isin(self.dataset.rows("train")["user_id"].unique())].sort_values()
        return rows[rows["user_id"].isin(users.sample(min(most, len(users)), random_state=0))]

    def fitted_on(self, kind: type[Model], on_all_rows: bool = False) -> Dataset:
        """Under a split by time, a fit must not even know how many users are still to come."""
        if not self.options.catches_up:
            return self.dataset if on_all_rows else self.known
        dataset = self.dataset.as_training(*PARTS) if on_all_rows else self.dataset
        has_content = kind.uses_content and bool(dataset.features)
        return dataset.narrowed(False, self.options.cold_items and has_content)

    def fit(
        self, model: ModelChoice, identity: str | None = None, label: str | None = None
    ) -> Iterator[Fitted]:
        """For each seed that matters. Under an `identity`, an interrupted search resumes."""
        kind, name, options = MODELS.load(model), MODELS.name_of(model), self.options
        wants_gpu = options.device != "cpu" and not issubclass(kind, DirectModel)
        seeds = options.seeds if kind.uses_seed else options.seeds[:1]
        # On this machine, Ray could only slow down a single task.
        is_single = len(seeds) == 1 and options.tuning.method == "none"
        cluster = LOCAL if is_single and self.cluster.address == "local" else self.cluster
        jobs = MeteredPool(cluster.pool(partial(self.job, model), wants_gpu))
        catalogue = self.fitted_on(kind).catalogue
        masked = ["train", *["validation"] * options.mask_validation] * (not options.repeats)
        seen = catalogue.matrix(self.dataset.rows(*masked))
        unlisted = torch.tensor(seen.sum(0) > 0) if options.only_unseen_items else None
        search = options.tuning, options.search_space, identity
        with ExitStack() as bars:
            # Made by the first epoch, if there is one. Early stopping leaves the total unknown.
            bar = cache(lambda: bars.enter_context(progress(desc=name, unit=" epochs")))
            watch = ignore if jobs.is_remote else partial(_show, bar)
            fits = fit_seeds(jobs, options.settings, seeds, *search, watch, _announce)
            for seed, fit in zip(seeds, fits, strict=True):
                score = f"validation {options.training.metric} {fit.validation:.2f}"
                log.info(f"{label or name}: {score}" + f" with seed {seed}" * (len(seeds) > 1))
                data = jobs.state.data
                fitted = Recommender(
                    *(name, fit.config.model_dump(mode="json"), fit.best_epoch, fit.scorer),
                    *(catalogue, data.shown_to(fit.scorer), seen),
                    unlisted=unlisted,
                    popular=torch.tensor(data.item_degrees) if unlisted is None else None,
                    repeats=options.repeats,
                    modalities=list(self.dataset.features) if kind.uses_content else [],
                )
                yield Fitted(fitted, fit, jobs.state, jobs.costs, seed)

    def with_content(self, model: Recommender, encoders: Mapping[str, Encoder]) -> Recommender:
        """Ready to take new items. It must not have been fitted on the validation rows."""
        dataset = self.dataset
        if not (
            features := {m: x for m, x in dataset.features.items() if not self.content.shuffles(m)}
        ):
            return model
        known = {m: encoder for m, encoder in encoders.items() if m in features}
        content = ItemContent.of(dataset.catalogue.items, features, known)
        rows = model.catalogue.matrix(dataset.rows("validation"))
        rows = rows - rows.multiply(ones_like(model.history))
        given = model.scorer, model.catalogue.items, model.history, sparse.csr_array(rows)
        return replace(model, content=calibrated(content, *given))

    def for_test(self, fitted: Fitted, model: ModelChoice) -> Recommender:
        """Under a split by time, brought up to the start of the test period."""
        if not self.options.catches_up:
            return fitted.model
        before = replace(self.dataset, events=self.dataset.rows("train", "validation"))
        caught_up = replace(self, dataset=before).refit(fitted.model, model, fitted.seed)
        users = self.dataset.catalogue.users
        return with_users(caught_up, users) if self.options.cold_users else caught_up

    def refit(
        self, fitted: Recommender, model: ModelChoice, seed: int | None = None
    ) -> Recommender:
        """On all rows, with the choices that were made on validation."""
        job = self.job(model, on_all_rows=True).for_epochs(fitted.epochs)
        scorer = job.fit(fitted.settings, self.options.seeds[0] if seed is None else seed).scorer
        return replace(
            fitted,
            scorer=scorer,
            catalogue=self.fitted_on(job.kind, on_all_rows=True).catalogue,
            history=job.data.shown_to(scorer),
            seen=job.data.masked,
            unlisted=None,
            popular=torch.tensor(job.data.recent_degrees),
        )


def _announce(trial: Trial) -> None:
    score = "" if trial.validation is None else f", validation {trial.validation:.2f}"
    log.info(f"Trial {trial.settings}: {trial.state}{score}")


def _show(bar: Callable[[], tqdm], epoch: Epoch) -> None:
    if epoch.validation is not None:
        bar().set_postfix(validation=f"{epoch.validation:.2f}", refresh=False)
    bar().update()
