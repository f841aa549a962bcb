"""Fit the last run's choices on the project's tables as they are now."""

import logging
from dataclasses import replace

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.dataset import PARTS, Dataset
from pipeline.datasets.merging import Export, Merge
from pipeline.datasets.names import SOURCES
from pipeline.datasets.preparing.describing import prepared_inputs
from pipeline.datasets.preparing.filtering import catalogue_of, prepare
from pipeline.datasets.preparing.splitting import split
from pipeline.datasets.raw import RawData
from pipeline.extractors.features import Features
from pipeline.messages.errors import LargeRemovalError, UserError
from pipeline.project import paths
from pipeline.project.commands.update import agree, current_tables
from pipeline.project.config import load_params
from pipeline.project.results import read_summary
from pipeline.project.stages.fitting import planned_experiment, read_shop
from pipeline.project.stages.inputs import read_dataset, read_raw
from pipeline.project.stages.plans import (
    DownloadPlan,
    ExtractPlan,
    PreparePlan,
    SplitPlan,
    read_cluster,
)
from pipeline.saved import updating
from pipeline.saved.changes import examples
from pipeline.saved.encoders import Encoder
from pipeline.saved.recommender import Recommender
from pipeline.saved.shelf import no_ids
from pipeline.store.pictures import packed_ids
from pipeline.store.tables import read_table
from pipeline.training.experiment import Experiment, Shop

log = logging.getLogger(__name__)


def refit(model: Recommender, as_run: bool = False, asks: bool = True) -> Recommender:
    """`as_run` takes the last run's copy of the tables. So does a dataset that never changes."""
    summary = read_summary()
    # A file's own word for its model could be any address, and must not be imported.
    if model.name not in summary.runs:
        raise UserError(f"The last run has no {model.name}. Add it to models, and run: dvc repro")
    last = read_raw()
    if not PreparePlan.read("prepare").modalities:
        log.warning(
            "Warning: the first release made the last run, so this takes that run's rows. For "
            "today's tables, first run: dvc repro"
        )
        refitted = planned_experiment(model.name, PARTS).refit(model, model.name)
        return replace(refitted, shelf=model.shelf)
    experiment, model = _as_in_run(model)
    shop = read_shop(experiment.dataset.features)._replace(products=last.items, tables=last)
    source = DownloadPlan.read("download").source
    if as_run or (source.family in SOURCES.built_in and source.name != "local"):
        return _only_on_sale(experiment.to_save(model, model.name, shop, "all"), last)

    params = load_params()
    if params.dataset.name != source.name:
        raise UserError(
            f"params.yaml names the dataset {params.dataset.name}, and the last run had "
            f"{source.name}. Run `dvc repro`, or fit on the last run's rows with --as-run."
        )
    tables = current_tables(params, shop.reading)
    if asks:
        _require_most_of(last, tables)
    dataset, shop = _prepared(tables, experiment, shop)
    saved = replace(experiment, dataset=dataset).to_save(model, model.name, shop, "all")
    newer = _newer(last, tables, saved)
    if len(newer.users) or len(newer.items):
        update = agree(updating.admitting(saved, newer), tables, params, "never")
        assert isinstance(update.after, Recommender)
        saved = update.after
    left = saved.log.catalogue.without(saved.catalogue)
    if len(left.users) or len(left.items):
        log.info(
            f"The last run's filters leave out {len(left.users):,} users and "
            f"{len(left.items):,} items that have rows."
        )
    return _only_on_sale(saved, tables)


def _as_in_run(model: Recommender) -> tuple[Experiment, Recommender]:
    """The run's data with the model's modalities, and how far the run trusted new items."""
    summary = read_summary()
    name = model.name
    experiment = planned_experiment(name, PARTS)
    if model.modalities is not None and paths.option(name, model.modalities) in summary.options:
        return experiment.only(model.modalities), model
    run = Recommender.load(paths.model(name))
    if run.content is None:
        # A model without content is trained without the features, and meets them only here.
        experiment = replace(experiment, dataset=read_dataset(PARTS, summary.extractors))
        run = experiment.with_content(run, encoders={})
    return experiment, replace(model, content=run.content)


def _require_most_of(last: RawData, tables: RawData) -> None:
    sizes = {
        "rows": (len(last.interactions), len(tables.interactions)),
        "products": (len(last.items), len(tables.items)),
    }
    for what, (before, now) in sizes.items():
        if updating.is_large(before - now, before):
            raise LargeRemovalError(
                f"The tables have {now:,} {what}, and had {before:,} in the last run. A refit "
                "needs a whole export. Is this one cut off?"
            )


def _prepared(tables: RawData, experiment: Experiment, shop: Shop) -> tuple[Dataset, Shop]:
    """What the stages up to `train` would make of these tables. The cache spares most encoding."""
    plan = PreparePlan.read("prepare")
    sieve, items = prepare(tables, plan.filters)
    ids = pd.Index(items["item_id"])
    inputs = prepared_inputs(tables, items, plan.modalities, plan.filters)
    failed = _failed_pictures(inputs["visual"])
    vectors = {}
    encoders = {}
    for modality in experiment.dataset.features:
        extract = ExtractPlan.decided(modality)
        features = Features(
            request=extract.request,
            ids=ids,
            inputs=inputs[modality],
            row_ids=pd.Index(tables.item_order()["item_id"]),
            impute=extract.impute,
            download=DownloadPlan.read("download").download,
            cluster=read_cluster(),
        )
        vectors[modality] = features.frame()
        if modality == "visual" and extract.request.has_encoder:
            failed = {item for item, _, _ in features.failures}
        revision = features.record.get("revision", "")
        declared = plan.modalities[modality]
        if encoder := Encoder.of(
            extract.request, revision, declared, plan.filters, inputs[modality]
        ):
            encoders[modality] = encoder
    catalogue = catalogue_of(sieve, items["item_id"], failed, plan.filters)
    dataset = Dataset.of(
        parts=split(sieve.rows, SplitPlan.read("split").split),
        catalogue=catalogue,
        guests=tables.guests,
        features={m: x.loc[catalogue.items].to_numpy(copy=True) for m, x in vectors.items()},
    )
    return dataset, shop._replace(products=tables.items, encoders=encoders, tables=tables)


def _failed_pictures(inputs: pd.DataFrame) -> set[str]:
    """Those that failed in the last run, and are still at the same place."""
    unchanged = inputs.merge(read_table(paths.inputs("visual")))
    return set(unchanged["item_id"]) - set(packed_ids(paths.IMAGES))


def _newer(last: RawData, tables: RawData, model: Recommender) -> Catalogue:
    """What the filters removed, although it is new or has new rows. An update would keep it."""
    least = model.reading.get("min_rating")
    added = Merge(Export.of(last, least).taken, Export.of(tables, least), model.repeats).added
    products = pd.Index(tables.items["item_id"]).difference(pd.Index(last.items["item_id"]))
    newer = added.named.joined(Catalogue(no_ids(), products))
    return newer.without(model.catalogue)


def _only_on_sale(model: Recommender, tables: RawData) -> Recommender:
    if not tables.says_what_is_on_sale:
        return model
    absent = model.catalogue.items.difference(pd.Index(tables.items["item_id"]))
    shelf = model.shelf.withdrawing(absent)
    if len(shelf.withdrawn):
        log.info(
            "No list will hold the items that the table of products lacks or does not have on "
            f"sale: {examples(shelf.withdrawn)}."
        )
    return replace(model, shelf=shelf)
