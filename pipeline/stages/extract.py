"""Write one modality's feature store."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.errors import UserError
from pipeline.extractors.extraction import Extraction
from pipeline.extractors.health import Health, findings
from pipeline.extractors.imputation import Imputer
from pipeline.extractors.noise import noise
from pipeline.extractors.precomputed import precomputed
from pipeline.extractors.request import Request
from pipeline.stages import paths
from pipeline.stages.plans import ExtractPlan, read_cluster
from pipeline.store.features import Chunk, write_features
from pipeline.store.files import user_path, write_json
from pipeline.store.pictures import packed_ids, read_shards
from pipeline.store.tables import read_table


def run(modality: str) -> None:
    record = extract(ExtractPlan.read(f"extract_{modality}"), paths.features(modality))
    write_json(paths.extraction_record(modality), record)


def extract(plan: ExtractPlan, store: Path) -> dict[str, Any]:
    """Gives the store's metadata, with its cost and what its checks found."""
    request = plan.request
    if request.name == "none":
        write_features(store, [], {"extractor": "none"})
        return {"extractor": "none", "seconds": 0}

    items = read_table(paths.PREPARED / "items.parquet", ["item_id", "text"])
    health, imputer = Health(), Imputer(items["item_id"])
    extraction = Extraction(request, read_cluster()) if request.spec else None
    if extraction:
        chunks = extraction.run(*_inputs(request, items, health))
        metadata = extraction.metadata
    else:
        chunks = _without_encoder(request, pd.Index(items["item_id"]))
        metadata = {"extractor": request.name, "checkpoint": request.file or ""}
    write_features(store, _completed(health.watch_vectors(chunks), imputer, plan), metadata)

    imputed = len(imputer.lacking) if plan.impute else 0
    checks = {"missing": imputed, **health.counts()}
    if extraction:
        if request.modality == "textual":
            checks["truncated"] = extraction.count_truncated(filter(None, items["text"]))
        new, present = extraction.encoded, imputer.present
        print(f"{request.name}: encoded {new:,} new inputs for {present:,} items.")
    for finding in findings(checks, imputer.present + imputed):
        print(f"{request.name}: {finding}")
    seconds = round(extraction.seconds, 3) if extraction else 0
    return metadata | {
        "items": imputer.present,
        "imputed": imputed,
        "seconds": seconds,
        "checks": checks,
    }


def _inputs(
    request: Request, items: pd.DataFrame, health: Health
) -> tuple[Iterable[tuple[str, bytes]], int]:
    if request.modality == "visual":
        return health.watch_pictures(read_shards(paths.IMAGES)), len(packed_ids(paths.IMAGES))
    written = items[items["text"] != ""]
    return ((item, text.encode()) for item, text in written.itertuples(index=False)), len(written)


def _without_encoder(request: Request, ids: pd.Index) -> Iterator[Chunk]:
    if request.file:
        row_ids = pd.Index(read_table(paths.ITEM_ORDER)["item_id"])
        return precomputed(user_path(request.file), ids, row_ids)
    return noise(ids, request.modality, request.width or 1)


def _completed(chunks: Iterable[Chunk], imputer: Imputer, plan: ExtractPlan) -> Iterator[Chunk]:
    yield from imputer.watch(chunks)
    require_enough(imputer, plan)
    if plan.impute:
        yield from imputer.means()


def require_enough(imputer: Imputer, plan: ExtractPlan) -> None:
    request = plan.request
    if request.file and imputer.lacking and not (plan.impute and imputer.present):
        raise UserError(
            f"{request.file} has features for {imputer.present:,} items and lacks "
            f"{len(imputer.lacking):,}, such as {next(iter(imputer.lacking))!r}. Check that its "
            "ids are the dataset's. To give the others the mean, set dataset.missing to impute."
        )
    if not imputer.present:
        modality = request.modality
        raise UserError(f"No item has {modality} input. Set extractor.{modality} to none.")
