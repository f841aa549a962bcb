"""The last run's models and data, for the commands that use them."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.layouts import Features, Parts
from pipeline.datasets.values import PARTS
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.project import paths
from pipeline.project.config import PARAMS, load_params, merged, read_params
from pipeline.project.results import read_summary
from pipeline.project.stages.inputs import read_account, read_catalogue, read_part
from pipeline.project.stages.plans import plan_file
from pipeline.saved.question import Rules
from pipeline.saved.recommender import Recommender
from pipeline.serving.watching import Watched
from pipeline.store.features import FeatureStore
from pipeline.store.files import file_digest, read_json
from pipeline.store.tables import read_table


def open_model(choice: str | None) -> Recommender:
    """A saved file, an option of the last run, or without a choice that run's."""
    if choice and Path(choice).is_file():
        return _load(Path(choice))
    return open_option(choice)


def open_option(choice: str | None) -> Recommender:
    summary = read_summary()
    name = choice or summary.default_option
    if name not in summary.options:
        raise UserError(
            f"{name!r} is neither a file nor in the last run: {', '.join(summary.options)}"
        )
    return _described(_load(paths.model(name)))


def _load(file: Path) -> Recommender:
    for listed in read_params().get("models") or [] if PARAMS.exists() else []:
        if ":" in str(listed):  # Its scorer's class is known only once it has been imported.
            MODELS.load(listed)
    return Recommender.load(file)


def read_rules(file: Path | None) -> dict[str, Any]:
    if file is None:
        return {}
    try:
        rules = json.loads(file.read_bytes())
        if not isinstance(rules, dict):
            raise ValueError("it has no keys")
        Rules.parse(rules)
    except ValueError as error:
        example = '{"where": {"brand": "Acme"}}'
        raise UserError(f"{file} must be JSON, as in {example}: {error}") from None
    except UserError as error:
        raise UserError(f"{file}: {error}") from None
    return rules


def served(files: list[Path], saved: Path) -> dict[str, Watched]:
    """By name, with the default one first."""
    found = dict[str, Watched]()
    if not files and saved.is_file():
        files = [saved]
    for file in files:
        if not file.is_file():
            raise UserError(f"There is no {file}. Save a model first: receval refit")
        found[file.name if file.name not in found else str(file)] = Watched(
            file, partial(open_model, str(file))
        )
    if not found:
        summary = read_summary()
        ranked = sorted(summary.runs, key=summary.validation, reverse=True)
        for name in dict.fromkeys([summary.default_option, *ranked]):
            found[name] = Watched(paths.model(name), partial(open_model, name), is_saved=False)
    return found


def _described(model: Recommender) -> Recommender:
    """With what `train` does not depend on: the products' cells, and how the tables were read."""
    products = read_table(paths.RAW / "items.parquet")
    products = products[products["item_id"].isin(model.catalogue.items)]
    text_fields = read_json(plan_file("prepare"))["settings"]["filters"]["text_fields"]
    untracked = {
        "reading": {"earlier": read_account(paths.RAW).settled},
        "filters": {"text_fields": text_fields},
        "run": file_digest(paths.SUMMARY),
    }
    shelf = model.shelf.described(products, model.filters.strip_html)
    return replace(model, shelf=shelf, recipe=merged(model.recipe, untracked))


def export_data(write: Callable[[Path, Catalogue, Parts, Features], None], folder: Path) -> None:
    catalogue = read_catalogue()
    stores = {m: FeatureStore(paths.features(m)) for m in load_params().used_modalities}
    features = {
        modality: store.vectors(catalogue.items)
        for modality, store in stores.items()
        if store.metadata["extractor"] != "none"
    }
    write(folder, catalogue, {name: read_part(name) for name in PARTS}, features)
