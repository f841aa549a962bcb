"""A project's params with `protocol: auto` settled. Whatever plans a run starts from here."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.datasets.options import SourceOptions
from pipeline.messages.errors import UserError
from pipeline.project.config import PARAMS, Params
from pipeline.project.decisions import (
    Resolution,
    applied,
    decide,
    decide_languages,
    measured_filters,
    open_texts,
    with_less_effort,
)
from pipeline.project.stages.planning import source_files
from pipeline.store import fingerprints
from pipeline.store.cache import Cache, Entry
from pipeline.store.files import digest

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.datasets.preparing.shape import Shape
    from pipeline.datasets.shop import Shop


def resolve(written: Params, shop: "Shop | None" = None) -> Resolution:
    """`shop` spares a second reading, if the caller has the tables already."""
    resolution = _decided(written, shop)
    params = resolution.params
    if params.dataset.name == "local" and open_texts(params):
        decisions = [*decide_languages(params, catalogue(params, shop)[0])]
        resolution = replace(
            resolution,
            params=applied(params, decisions),
            decisions=[*resolution.decisions, *decisions],
        )
    return with_less_effort(resolution, written)


def _decided(written: Params, shop: "Shop | None") -> Resolution:
    if written.protocol != "auto":
        return Resolution(params=written)
    if written.dataset.name == "local":
        return decide(written, _shape(written, shop))
    try:
        return Resolution(params=written.changed({"protocol": "default"}))
    except UserError as error:
        raise UserError(f"{PARAMS}: {error}") from None


def _shape(params: Params, shop: "Shop | None") -> "Shape":
    """`check` runs on every `dvc repro`, and must not read a large log each time."""
    from pipeline.datasets.preparing import shape  # pandas is slow to import.
    from pipeline.datasets.sources import local

    source = params.dataset.part(SourceOptions)
    filters = measured_filters(params)
    modalities = params.every_modality
    key = digest(
        {
            "tables": source_files(source),
            "source": source.model_dump(),
            "filters": filters.model_dump(),
            "shares": [params.split.validation_share, params.split.test_share],
            "modalities": {name: x.model_dump() for name, x in modalities.items()},
            "code": fingerprints.code(Path(shape.__file__), Path(local.__file__)),
        }
    )
    with Cache("shapes") as cache:
        if entry := cache.get([key]).get(key):
            return shape.Shape.model_validate_json(entry.value)
        found = shape.measure(shop or local.load(source), filters, params.split, modalities)
        cache.put({key: Entry(found.model_dump_json().encode())})
    return found


def catalogue(params: Params, shop: "Shop | None") -> "tuple[pd.DataFrame, str | None]":
    """This stage runs on every `dvc repro`, and must not read a large log each time."""
    import pandas as pd  # Slow to import.

    from pipeline.datasets.sources import local

    source = params.dataset.part(SourceOptions)
    if not local.needs_log(source):
        return local.load_catalogue(source)
    if shop:
        return shop.products, shop.folder
    code = fingerprints.code(Path(local.__file__))
    key = digest([source_files(source), source.model_dump(), code])
    with Cache("catalogues") as cache:
        if not (entry := cache.get([key]).get(key)):
            items, folder = local.load_catalogue(source)
            entry = Entry(json.dumps([items.to_dict("list"), folder]).encode())
            cache.put({key: entry})
    columns, folder = json.loads(entry.value)
    return pd.DataFrame(columns, dtype="str"), folder
