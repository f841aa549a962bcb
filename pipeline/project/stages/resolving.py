"""A project's params with `protocol: auto` settled. Whatever plans a run starts from here."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.datasets.options import SourceOptions
from pipeline.messages.errors import UserError
from pipeline.project.config import PARAMS, Params
from pipeline.project.decisions import Resolution, decide, measured_filters, without_idle_baselines
from pipeline.project.stages.planning import source_files
from pipeline.store import fingerprints
from pipeline.store.cache import Cache, Entry
from pipeline.store.files import digest

if TYPE_CHECKING:
    from pipeline.datasets.preparing.shape import Shape
    from pipeline.datasets.shop import Shop


def resolve(written: Params, shop: "Shop | None" = None) -> Resolution:
    """`shop` spares a second reading, if the caller has the tables already."""
    return without_idle_baselines(_decided(written, shop), written.models)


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
