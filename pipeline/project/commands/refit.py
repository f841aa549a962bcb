"""Follow a model's recipe on the project's tables as they are now."""

import logging
import shlex
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events
from pipeline.datasets.ledger import Ledger
from pipeline.datasets.merging import Merge
from pipeline.datasets.preparing.split import Split
from pipeline.datasets.preparing.splitting import VALIDATION
from pipeline.datasets.shop import Shop
from pipeline.messages.errors import LargeRemovalError, UserError
from pipeline.project import paths
from pipeline.project.commands.update import agree, current_tables
from pipeline.project.commands.use import open_model, open_option
from pipeline.project.config import Params, load_params
from pipeline.project.recipes import is_whole, saved_recipe
from pipeline.project.results import read_summary
from pipeline.project.stages.inputs import read_shop
from pipeline.project.stages.resolving import resolve
from pipeline.saved import updating
from pipeline.saved.changes import examples
from pipeline.saved.reading import remembered
from pipeline.saved.recommender import Recommender
from pipeline.saved.shelf import no_ids
from pipeline.store.files import file_digest
from pipeline.training.fitting import fit
from pipeline.training.recipe import Recipe
from pipeline.training.workshop import Workshop

log = logging.getLogger(__name__)


class _Earlier(NamedTuple):
    """What today's tables are compared with."""

    name: str
    log: Events
    merge: Merge
    products: pd.Index
    on_sale: pd.Index
    admitted: Catalogue
    """They stay in the model, even where its filters would remove them."""


def refit(file: Path, choice: str | None, asks: bool = True) -> Recommender:
    """It renews the model in that file. Without one, or with a `choice`, it starts from that."""
    params = load_params()
    renews = choice is None and file.is_file()
    is_of_run = not renews and not (choice and Path(choice).is_file())
    model = open_option(choice) if is_of_run else open_model(choice or str(file))
    if is_of_run and (measured := read_summary().dataset) != params.dataset.name:
        raise UserError(
            f"params.yaml names the dataset {params.dataset.name}, and the last run had "
            f"{measured}. Run: dvc repro"
        )
    shop = current_tables(params, model.recipe["reading"])
    recipe = saved_recipe(model, params if is_whole(model) else resolve(params, shop).params)
    reading = recipe.reading | remembered(params.dataset, shop.account)
    recipe = recipe.model_copy(update={"reading": reading})
    earlier = _of_run(recipe, shop) if is_of_run else _of_saved(model, shop)
    if asks:
        _require_whole(earlier, shop)
    if asks and not renews and (replaced := _of_same_shop(file, earlier.log)):
        _require_whole(_of_saved(replaced, shop), shop)
    workshop = Workshop(cluster=params.cluster, download=params.download)
    if recipe.model in ("blend", "auto") and "weights" not in recipe.settings:
        recipe = _weighed_again(recipe, shop, resolve(params, shop).params, workshop)
    renewed = fit(shop, recipe, workshop=workshop).model
    renewed = _with_newer(renewed, earlier, shop, params)
    _tell_what_is_left(renewed)
    if renews:
        _tell_of_newer_run(recipe, file)
    return renewed


def _weighed_again(recipe: Recipe, shop: Shop, params: Params, workshop: Workshop) -> Recipe:
    """Files before version 3 hold the weights of another kind of blend."""
    log.info("The model is from an earlier release, so its weights are fitted anew.")
    split = Split.of(shop, recipe.filters, params.split.model_copy(update={"test_share": 0}))
    return fit(split.before(VALIDATION), recipe, None, split.held_out(VALIDATION), workshop).recipe


def _of_saved(model: Recommender, shop: Shop) -> _Earlier:
    return _Earlier(
        name="the saved model",
        log=model.log,
        merge=updating.merge_of(model, shop),
        products=model.catalogue.items.union(model.left_out.items),
        on_sale=model.shelf.ids.difference(model.shelf.withdrawn),
        admitted=model.catalogue,
    )


def _of_run(recipe: Recipe, today: Shop) -> _Earlier:
    shop = read_shop(paths.RAW)
    filters = recipe.filters
    ledger = Ledger.of(shop, filters.min_rating)
    zones_differ = shop.account.settled.get("zones") != today.account.settled.get("zones")
    return _Earlier(
        name="the last run",
        log=ledger.log,
        merge=Merge(ledger, today, filters.min_rating, filters.keep_repeats, zones_differ),
        products=shop.items,
        on_sale=pd.Index(shop.products["item_id"]).difference(shop.off_sale),
        admitted=Catalogue(no_ids(), no_ids()),
    )


def _of_same_shop(file: Path, log: Events) -> Recommender | None:
    """The model that is about to be replaced, if it shares any row with this log."""
    try:
        saved = Recommender.load(file)
    except UserError:  # There is none, or it is damaged.
        return None
    own = saved.log.among(log.catalogue).table
    keys = own.columns.intersection(log.table.columns).intersection(["user", "item", "timestamp"])
    return saved if len(own[keys].merge(log.table[keys].drop_duplicates())) else None


def _require_whole(earlier: _Earlier, shop: Shop) -> None:
    merge = earlier.merge
    absent = earlier.on_sale.difference(pd.Index(shop.products["item_id"]))
    if not merge.is_whole:
        lacking = f"{merge.rows - merge.held:,} of the {merge.rows:,} rows"
    elif shop.says_what_is_on_sale and updating.is_large(len(absent), len(earlier.on_sale)):
        lacking = f"{len(absent):,} of the {len(earlier.on_sale):,} products"
    else:
        return
    raise LargeRemovalError(
        f"The tables lack {lacking} of {earlier.name}. A refit needs a whole export. Is this one "
        "cut off?"
    )


def _with_newer(model: Recommender, earlier: _Earlier, shop: Shop, params: Params) -> Recommender:
    """What the filters removed although an update has taken it in, or would."""
    left_out = model.left_out
    if not len(left_out.users) and not len(left_out.items):
        return model
    new_products = Catalogue(no_ids(), shop.items.difference(earlier.products))
    newer = earlier.admitted.joined(earlier.merge.added.named).joined(new_products)
    wanted = Catalogue(
        left_out.users.intersection(newer.users), left_out.items.intersection(newer.items)
    )
    if not len(wanted.users) and not len(wanted.items):
        return model
    after = agree(updating.admitting(model, wanted), shop, params, remove=False).after
    assert isinstance(after, Recommender)
    absent = after.catalogue.items.intersection(shop.off_sale)
    return replace(after, shelf=after.shelf.withdrawing(absent))


def _tell_what_is_left(model: Recommender) -> None:
    left = model.log.named.without(model.catalogue)
    if len(left.users) or len(left.items):
        log.info(
            f"The model's filters leave out {len(left.users):,} users and {len(left.items):,} "
            "items that have rows."
        )
    if len(model.shelf.withdrawn):
        log.info(
            "No list will hold the items that the table of products lacks or does not have on "
            f"sale: {examples(model.shelf.withdrawn)}."
        )


def _tell_of_newer_run(recipe: Recipe, file: Path) -> None:
    if not paths.SUMMARY.exists() or file_digest(paths.SUMMARY) == recipe.run:
        return
    summary = read_summary()
    name = summary.default_option
    option = summary.options[name]
    chosen = {m: summary.extractors[m]["extractor"] for m in option["modalities"]}
    own = {m: x.request.name for m, x in recipe.encodings.items()}
    if (option["model"], chosen) != (recipe.model, own):
        encoders = f" with {' and '.join(chosen.values())}" if chosen else ""
        target = [] if file == paths.SAVED else [str(file)]
        command = shlex.join(["receval", "refit", *target, "--model", name])
        log.info(f"A newer run chose {option['model']}{encoders}. To switch to it, run: {command}")
