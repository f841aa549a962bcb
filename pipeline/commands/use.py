"""The last run's models and data, for the commands that use them."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.config import PARAMS, Params, load_params, read_params
from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.dataset import PARTS
from pipeline.datasets.preparing.filtering import prepare
from pipeline.datasets.raw import RawData
from pipeline.datasets.sources.base import open_source
from pipeline.errors import UserError
from pipeline.extractors.precomputed import precomputed
from pipeline.models import MODELS
from pipeline.saved.growing import new_vectors, with_details, with_items, with_rows
from pipeline.exports.layouts import Features, Parts
from pipeline.saved.recommender import Recommender
from pipeline.serving.watching import Watched
from pipeline import paths
from pipeline.stages.inputs import read_dataset, read_part
from pipeline.results import read_summary
from pipeline.stages.train import planned_experiment, read_encoders
from pipeline.store.files import user_path
from pipeline.store.tables import read_table


def open_model(choice: str | None) -> Recommender:
    """A saved file, an option of the last run, or by default that run's choice."""
    for listed in read_params().get("models") or [] if PARAMS.exists() else []:
        if ":" in str(listed):  # Its scorer's class is known only once it has been imported.
            MODELS.load(listed)
    if choice and Path(choice).is_file():
        return Recommender.load(choice)
    summary = read_summary()
    name = choice or summary.default_option
    if name not in summary.options:
        raise UserError(
            f"{name!r} is neither a file nor in the last run: {', '.join(summary.options)}"
        )
    return _described(Recommender.load(paths.model(name)))


def served(files: list[Path], saved: Path) -> dict[str, Watched]:
    """By name, with the default one first."""
    found, files = dict[str, Watched](), files or [saved] * saved.is_file()
    for file in files:
        if not file.is_file():
            raise UserError(f"There is no {file}. Save a model first: receval refit")
        found[file.name if file.name not in found else str(file)] = Watched(
            file, partial(open_model, str(file))
        )
    if not found or (files == [saved] and paths.SUMMARY.exists()):
        summary = read_summary()
        ranked = sorted(summary.runs, key=summary.validation, reverse=True)
        for name in dict.fromkeys([summary.default_option, *ranked]):
            found[name] = Watched(paths.model(name), partial(open_model, name))
    return found


def refit(model: Recommender) -> Recommender:
    """On the train, validation and test rows together, with the choices made on validation."""
    # A file's own word for its model could be any address, and must not be imported.
    summary = read_summary()
    if (name := next((x for x in summary.runs if x == model.name), None)) is None:
        raise UserError(f"The last run has no {model.name}. Add it to models, and run: dvc repro")
    experiment = planned_experiment(name, PARTS)
    if model.modalities is not None and paths.option(name, model.modalities) in summary.options:
        return _described(experiment.only(model.modalities).refit(model, name))
    # A model without content is trained without the features, and meets them only here.
    run, features = Recommender.load(paths.model(name)), read_dataset(PARTS, summary.extractors)
    if run.content is None and "probe" in summary.model_fields_set:  # Not in older results.
        run = replace(experiment, dataset=features).with_content(
            run, read_encoders(features.features)
        )
    return _described(experiment.refit(replace(model, content=run.content), name))


def update(model: Recommender) -> tuple[Recommender, str]:
    """With the project's tables as they are now. Also says what changed."""
    params = load_params()
    with tempfile.TemporaryDirectory() as folder:
        raw = open_source(params.dataset, params.download, Path(folder)).load()
        loose = {"min_interactions": 0, "missing": "impute", "keep_untaken": True}
        loose["keep_repeats"] = model.repeats  # params.yaml may have left it to the protocol.
        sieve, items = prepare(raw, params.dataset.model_copy(update=loose))
        new, grown = pd.Index(items["item_id"]).difference(model.catalogue.items), model
        if model.content and len(new):
            given = _precomputed(params, list(model.content.maps), new, raw)
            grown = with_items(
                model, new_vectors(model, raw.items, raw.folder, given, params.download)
            )
        lasting = raw.items.drop(columns=["image"] * any(Path(folder).iterdir()))
    is_known = sieve.rows["item_id"].isin(grown.catalogue.items)
    rows = sieve.rows[is_known]
    updated = with_details(with_rows(grown, rows), lasting, params.dataset.strip_html)
    users, count = np.subtract(updated.history.shape, model.history.shape)
    more = updated.history.nnz - model.history.nnz
    said = f"Added {more:,} rows, {users:,} users and {count:,} items."
    if left := len(new) - count:
        cause = "they have no content" if model.content else "the model keeps no item features"
        said += f" Left out {left:,} items, with {(~is_known).sum():,} rows, because {cause}."
    return updated, said


def _precomputed(
    params: Params, modalities: list[str], ids: pd.Index, raw: RawData
) -> dict[str, pd.DataFrame]:
    found, row_ids = dict[str, pd.DataFrame](), pd.Index(raw.item_order()["item_id"])
    for modality in params.used_modalities:
        if modality in modalities and (file := params.request(modality).file):
            chunks = [pd.DataFrame(x, own) for own, x in precomputed(user_path(file), ids, row_ids)]
            found |= {modality: pd.concat(chunks)} if chunks else {}
    return found


def _described(model: Recommender) -> Recommender:
    titles = dict(read_table(paths.ITEMS, ["item_id", "title"]).to_numpy().tolist())
    raw = read_table(paths.RAW / "items.parquet").drop(columns="title", errors="ignore")
    return with_details(replace(model, titles=titles), raw)


def export_data(write: Callable[[Path, Catalogue, Parts, Features], None], folder: Path) -> None:
    dataset = read_dataset(PARTS, load_params().used_modalities)
    write(folder, dataset.catalogue, {name: read_part(name) for name in PARTS}, dataset.features)
