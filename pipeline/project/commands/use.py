"""The last run's models and data, for the commands that use them."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.dataset import PARTS
from pipeline.datasets.layouts import Features, Parts
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.project import paths
from pipeline.project.config import PARAMS, load_params, read_params
from pipeline.project.results import read_summary
from pipeline.project.stages.inputs import read_dataset, read_part
from pipeline.saved.question import Rules
from pipeline.saved.recommender import Recommender
from pipeline.serving.watching import Watched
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
    if not found or (files == [saved] and paths.SUMMARY.exists()):
        summary = read_summary()
        ranked = sorted(summary.runs, key=summary.validation, reverse=True)
        for name in dict.fromkeys([summary.default_option, *ranked]):
            found[name] = Watched(paths.model(name), partial(open_model, name), is_saved=False)
    return found


def _described(model: Recommender) -> Recommender:
    """With the columns of the last run's table of products, for filters and pictures."""
    products = read_table(paths.RAW / "items.parquet")
    products = products[products["item_id"].isin(model.catalogue.items)]
    shelf = model.shelf.described(products, model.reading.get("strip_html", True))
    return replace(model, shelf=shelf)


def export_data(write: Callable[[Path, Catalogue, Parts, Features], None], folder: Path) -> None:
    dataset = read_dataset(PARTS, load_params().used_modalities)
    write(folder, dataset.catalogue, {name: read_part(name) for name in PARTS}, dataset.features)
