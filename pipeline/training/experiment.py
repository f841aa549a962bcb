"""The one place where a dataset, its split and the settings become fitted models."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from tqdm import tqdm

from pipeline.cluster.options import LOCAL, ClusterOptions
from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.dataset import PARTS, Dataset
from pipeline.datasets.events import Events
from pipeline.datasets.raw import RawData
from pipeline.kernels.backend import choose_device
from pipeline.messages.progress import progress
from pipeline.models import MODELS
from pipeline.models.common.base import BlendedModel, DirectModel, Model
from pipeline.models.common.data import TrainingData
from pipeline.models.common.fits import Epoch, Fit, Trial
from pipeline.models.common.newcomers import NewcomerRidge
from pipeline.saved.content import ItemContent
from pipeline.saved.encoders import Encoder
from pipeline.saved.recommender import Recommender
from pipeline.saved.shelf import Shelf
from pipeline.saved.updating import with_whole_log
from pipeline.training.calibration import calibrated
from pipeline.training.content import build_content
from pipeline.training.costs import Cost, MeteredPool
from pipeline.training.job import Job, ignore
from pipeline.training.options import ContentOptions, FitOptions
from pipeline.training.seeds import fit_seeds
from pipeline.training.validation import Validation

log = logging.getLogger(__name__)

ModelChoice = str | type[Model]


Rows = Literal["training", "before the test", "all"]


class Shop(NamedTuple):
    """What a saved model remembers beside its fit."""

    products: pd.DataFrame
    encoders: Mapping[str, Encoder]
    reading: Mapping[str, Any]
    """The keys of `dataset` that say how the tables were read."""
    tables: RawData | None = None
    """As read, before the filters. An update tells by them what is new."""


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
            events = dataset.part("train", "validation")
            is_last = events["user"].duplicated() & ~events["user"].duplicated(keep="last")
            labels = is_last.map({True: "validation", False: "train"})
            dataset = replace(dataset, events=events.assign(split=labels))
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
        kind = MODELS.load(model)
        device = choose_device(self.options.device, for_training=True)
        dataset = self.fitted_on(kind, on_all_rows)
        catalogue = dataset.catalogue
        events = dataset.events if on_all_rows else dataset.part("train")
        events = events.without_later_guests()
        unlisted = None
        if on_all_rows:
            # No choice is left, and one row spares ranking for all.
            held_out = replace(events, table=events.table.tail(1)).rows()
        else:
            held_out = dataset.rows("validation")
            if self.options.only_unseen_items:
                unlisted = torch.tensor(~catalogue.items.isin(held_out["item_id"]))
            held_out = self._sampled(held_out)
        data = TrainingData.of(
            events=events.among(catalogue).unlabelled(),
            content=build_content(
                dataset.features if kind.uses_content else {}, self.content, device
            ),
            device=device,
            unlisted=unlisted,
            repeats=self.options.repeats,
            foretells=not on_all_rows and _is_later(held_out, events),
        )
        validation = Validation(data, catalogue.held_out(held_out), self.options.training.metric)
        folder = self.checkpoints / f"{len(events)} rows" if self.checkpoints else None
        return Job(kind, data, validation, self.options.training, checkpoints=folder)

    def _sampled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The same users for every model, so that their scores can be paired."""
        users = rows["user_id"].drop_duplicates()
        most = self.options.training.validation_users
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
        kind = MODELS.load(model)
        name = MODELS.name_of(model)
        options = self.options
        wants_gpu = options.device != "cpu" and not issubclass(kind, DirectModel)
        seeds = options.seeds if kind.uses_seed else options.seeds[:1]
        # On this machine, Ray could only slow down a single task.
        is_single = len(seeds) == 1 and options.tuning.method == "none"
        cluster = LOCAL if is_single and self.cluster.address == "local" else self.cluster
        jobs = MeteredPool(cluster.pool(partial(self.job, model), wants_gpu))
        with ExitStack() as bars:
            # Made by the first epoch, if there is one. Early stopping leaves the total unknown.
            bar = cache(lambda: bars.enter_context(progress(desc=name, unit=" epochs")))
            watch = ignore if jobs.is_remote else partial(_show, bar)
            fits = fit_seeds(
                jobs,
                options.settings,
                seeds,
                options.tuning,
                space=options.search_space,
                identity=identity,
                watch=watch,
                announce=_announce,
            )
            for seed, fit in zip(seeds, fits, strict=True):
                score = f"validation {options.training.metric} {fit.validation:.2f}"
                if len(seeds) > 1:
                    score += f" with seed {seed}"
                log.info(f"{label or name}: {score}")
                fitted = self._recommender(name, fit, jobs.state)
                yield Fitted(fitted, fit, jobs.state, jobs.costs, seed)

    def _recommender(self, name: str, fit: Fit, job: Job) -> Recommender:
        options = self.options
        events = job.data.log
        set_aside = None
        if options.mask_validation and not options.repeats:
            validation = self.dataset.part("validation").goals.among(events.catalogue)
            set_aside = replace(validation, table=validation.table[["user", "item"]])
        model = Recommender(
            name=name,
            settings=fit.config.model_dump(mode="json"),
            epochs=fit.best_epoch,
            scorer=fit.scorer,
            catalogue=events.catalogue,
            log=events,
            set_aside=set_aside,
            repeats=options.repeats,
            modalities=list(self.dataset.features) if job.kind.uses_content else [],
        )
        if options.only_unseen_items:
            return replace(model, unlisted=torch.tensor(model.seen.sum(0) > 0))
        return replace(model, popular=torch.tensor(job.data.item_degrees))

    def to_save(
        self, fitted: Recommender, model: ModelChoice, shop: Shop, rows: Rows
    ) -> Recommender:
        """The model that is saved, by a stage, by `receval refit` and by `api.fit` alike.

        `fitted` holds the choices that were made on validation.
        """
        saved = self.with_content(fitted, shop.encoders)
        if rows == "before the test":
            saved = self.for_test(saved, model)
        elif rows == "all":
            saved = self.refit(saved, model)
        else:
            saved = replace(saved, unlisted=None)
        products = shop.products[shop.products["item_id"].isin(saved.catalogue.items)]
        shelf = Shelf().described(products, shop.reading.get("strip_html", True))
        saved = replace(saved, shelf=shelf, reading=dict(shop.reading))
        if rows != "all" or shop.tables is None:
            return saved
        return with_whole_log(replace(saved, shelf=shelf.on_sale_as_in(products)), shop.tables)

    def with_content(self, model: Recommender, encoders: Mapping[str, Encoder]) -> Recommender:
        """Ready to take new items. How far it trusts them is chosen once, on validation rows."""
        dataset = self.dataset
        features = {m: x for m, x in dataset.features.items() if not self.content.shuffles(m)}
        if not features:
            return replace(model, content=None)
        known = {m: encoder for m, encoder in encoders.items() if m in features}
        content = ItemContent.of(dataset.catalogue.items, features, known)
        trust: ItemContent | NewcomerRidge | None = model.content
        if trust is None:
            rows = dataset.part("validation").goals.among(model.catalogue).ones
            rows = sparse.csr_array(rows - rows.multiply(model.events.ones))
            ridge = content.ridge(model.catalogue.items)
            trust = calibrated(ridge, model.scorer, model.history, rows)
        return replace(model, content=replace(content, weights=trust.weights, scale=trust.scale))

    def for_test(
        self, fitted: Recommender, model: ModelChoice, seed: int | None = None
    ) -> Recommender:
        """Under a split by time, brought up to the start of the test period."""
        if not self.options.catches_up:
            return fitted
        before = replace(self.dataset, events=self.dataset.part("train", "validation"))
        caught_up = replace(self, dataset=before).refit(fitted, model, seed)
        if not self.options.cold_users:
            return caught_up
        everyone = Catalogue(self.dataset.catalogue.users, caught_up.catalogue.items)
        return replace(caught_up, catalogue=caught_up.catalogue.joined(everyone))

    def refit(
        self, fitted: Recommender, model: ModelChoice, seed: int | None = None
    ) -> Recommender:
        """On all rows, with the choices that were made on validation."""
        job = self.job(model, on_all_rows=True).for_epochs(fitted.epochs)
        fit = job.fit(fitted.settings, self.options.seeds[0] if seed is None else seed)
        return Recommender(
            name=fitted.name,
            settings=fitted.settings,
            epochs=fitted.epochs,
            scorer=fit.scorer,
            catalogue=job.data.log.catalogue,
            log=job.data.log,
            popular=torch.tensor(job.data.recent_degrees),
            repeats=fitted.repeats,
            content=fitted.content,
            modalities=fitted.modalities,
        )


def _is_later(rows: pd.DataFrame, events: Events) -> bool:
    """Whether nearly all of these rows come after their users' events."""
    if "timestamp" not in events or events["timestamp"].isna().any():
        return False
    latest = events["timestamp"].groupby(events["user"]).max()
    before = latest.reindex(events.catalogue.users.get_indexer(rows["user_id"])).to_numpy()
    is_known = ~np.isnan(before)
    is_later = rows["timestamp"].to_numpy()[is_known] >= before[is_known]
    return bool(is_later.sum() > 0.95 * is_known.sum()) and events["timestamp"].nunique() > 1


def _announce(trial: Trial) -> None:
    score = "" if trial.validation is None else f", validation {trial.validation:.2f}"
    log.info(f"Trial {trial.settings}: {trial.state}{score}")


def _show(bar: Callable[[], tqdm], epoch: Epoch) -> None:
    if epoch.validation is not None:
        bar().set_postfix(validation=f"{epoch.validation:.2f}", refresh=False)
    bar().update()
