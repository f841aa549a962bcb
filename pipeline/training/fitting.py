"""The one way from a shop and a recipe to a model. Scores are earned by it, at earlier dates."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import pandas as pd
import torch
from scipy import sparse
from tqdm import tqdm

from pipeline.cluster.options import LOCAL
from pipeline.datasets.events import Events
from pipeline.datasets.shop import Shop
from pipeline.messages.progress import progress
from pipeline.models import MODELS
from pipeline.models.common.base import DirectModel
from pipeline.models.common.fits import Epoch, Fit, Trial
from pipeline.saved.recommender import Recommender
from pipeline.saved.shelf import Shelf
from pipeline.saved.updating import with_left_out
from pipeline.training.calibration import calibrated
from pipeline.training.costs import Cost, MeteredPool, metered
from pipeline.training.job import Job, ignore
from pipeline.training.material import Material
from pipeline.training.posing import posed
from pipeline.training.recipe import Recipe, Trust
from pipeline.training.seeds import fit_seeds
from pipeline.training.vectors import Vectors
from pipeline.training.workshop import Workshop

log = logging.getLogger(__name__)
_HERE = Workshop()


@dataclass(frozen=True, eq=False)
class Fitted:
    material: Material
    recipe: Recipe
    """With every choice made, so that it fits this model again without validation rows."""
    result: Fit
    job: Job
    costs: Sequence[Cost]
    validation: pd.DataFrame | None = None

    @cached_property
    def lister(self) -> Recommender:
        """All of the model that decides a list."""
        material = self.material
        set_aside = None
        if self.validation is not None and self.recipe.mask_validation:
            set_aside = Events.of(self.validation[["user_id", "item_id"]]).among(material.catalogue)
        return Recommender(
            name=self.recipe.model,
            recipe=self.recipe.model_dump(mode="json"),
            scorer=self.result.scorer,
            catalogue=material.catalogue,
            log=material.log,
            returns=material.ledger.returns,
            set_aside=None if self.recipe.filters.keep_repeats else set_aside,
            popular=torch.tensor(material.events.faded_counts),
            shelf=Shelf(withdrawn=material.kept.off_sale.intersection(material.catalogue.items)),
        )

    @cached_property
    def model(self) -> Recommender:
        """The same with titles and columns, and ready for updates."""
        material = self.material
        products = material.shop.products
        own = products[products["item_id"].isin(material.catalogue.items)]
        shelf = self.lister.shelf.described(own, self.recipe.filters.strip_html)
        content = material.item_content
        if content and (trust := self.recipe.trust):
            content = replace(content, weights=trust.weights, scale=trust.scale)
        return with_left_out(replace(self.lister, shelf=shelf, content=content), products)


def fit(
    shop: Shop,
    recipe: Recipe,
    vectors: Mapping[str, Vectors] | None = None,
    validation: pd.DataFrame | None = None,
    workshop: Workshop = _HERE,
) -> Fitted:
    """With `validation` rows it makes the recipe's choices, and without them it follows them.

    `vectors` spares the encoding of the modalities that it holds.
    """
    return next(fit_each(shop, recipe, [recipe.seed], vectors, validation, workshop))


def fit_each(
    shop: Shop,
    recipe: Recipe,
    seeds: Sequence[int],
    vectors: Mapping[str, Vectors] | None = None,
    validation: pd.DataFrame | None = None,
    workshop: Workshop = _HERE,
) -> Iterator[Fitted]:
    """The same for each seed that matters. The first one chooses the settings for all."""
    kind = MODELS.load(recipe.model)
    material = Material(shop, recipe, kind.uses_content, vectors or {}, workshop)
    seeds = seeds if kind.uses_seed else seeds[:1]
    pose = partial(
        posed,
        kind,
        recipe,
        events=material.events,
        features=material.features if kind.uses_content else {},
        off_sale=material.kept.off_sale,
        validation=validation,
        checkpoints=workshop.checkpoints,
    )
    if validation is None:
        job = pose().for_epochs(recipe.epochs)
        for seed in seeds:
            result, cost = metered(job, Job.fit, recipe.settings, seed)
            yield Fitted(material, recipe.model_copy(update={"seed": seed}), result, job, [cost])
        return

    # On this machine, Ray could only slow down a single task.
    is_single = len(seeds) == 1 and recipe.tuning.method == "none"
    cluster = LOCAL if is_single and workshop.cluster.address == "local" else workshop.cluster
    wants_gpu = recipe.device != "cpu" and not issubclass(kind, DirectModel)
    jobs = MeteredPool(cluster.pool(pose, wants_gpu))
    trust = None
    for seed, result in zip(seeds, _chosen(jobs, recipe, seeds, workshop), strict=False):
        trust = trust or _trust(material, result, validation)
        choices = {
            "seed": seed,
            "settings": result.config.model_dump(mode="json"),
            "epochs": result.best_epoch,
            "trust": trust,
        }
        costs = jobs.costs.copy()
        jobs.costs.clear()
        chosen = recipe.model_copy(update=choices)
        yield Fitted(material, chosen, result, jobs.state, costs, validation)


def _chosen(
    jobs: MeteredPool, recipe: Recipe, seeds: Sequence[int], workshop: Workshop
) -> Iterator[Fit]:
    with ExitStack() as bars:
        # Made by the first epoch, if there is one. Early stopping leaves the total unknown.
        bar = cache(lambda: bars.enter_context(progress(desc=recipe.model, unit=" epochs")))
        results = fit_seeds(
            jobs,
            recipe.settings,
            seeds,
            recipe.tuning,
            space=recipe.search_space,
            identity=workshop.identity,
            watch=ignore if jobs.is_remote else partial(_show, bar),
            announce=_announce,
            may_stop_early=recipe.may_stop_early,
        )
        for seed, result in zip(seeds, results, strict=False):
            score = f"validation {recipe.training.metric} {result.validation:.2f}"
            if len(seeds) > 1:
                score += f" with seed {seed}"
            log.info(f"{workshop.label or recipe.model}: {score}")
            if result.behind:
                log.info(f"{recipe.model}: {stopped_early(result.behind)}")
            yield result


def stopped_early(baseline: str) -> str:
    return (
        f"It was clearly behind {baseline} on validation, so it got no search and one seed. To "
        "run it in full, set seeds to 3."
    )


def _trust(material: Material, result: Fit, validation: pd.DataFrame) -> Trust | None:
    if not (content := material.item_content):
        return None
    rows = material.catalogue.matrix(validation)
    new_rows = sparse.csr_array(rows - rows.multiply(material.events.ones))
    history = result.scorer.view(material.events)
    ridge = calibrated(content.ridge(material.catalogue.items), result.scorer, history, new_rows)
    return Trust(weights=ridge.weights, scale=ridge.scale)


def _announce(trial: Trial) -> None:
    score = "" if trial.validation is None else f", validation {trial.validation:.2f}"
    log.info(f"Trial {trial.settings}: {trial.state}{score}")


def _show(bar: Callable[[], tqdm], epoch: Epoch) -> None:
    if epoch.validation is not None:
        bar().set_postfix(validation=f"{epoch.validation:.2f}", refresh=False)
    bar().update()
