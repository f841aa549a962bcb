"""Write one modality's feature store."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.extractors.features import Features
from pipeline.project import paths
from pipeline.project.stages.plans import ExtractPlan, read_cluster
from pipeline.store.features import write_features
from pipeline.store.files import write_json
from pipeline.store.pictures import read_shards
from pipeline.store.tables import read_table

log = logging.getLogger(__name__)


def run(modality: str) -> None:
    plan = ExtractPlan.decided(modality)
    record = extract(plan, paths.features(modality))
    file = paths.extraction_record(modality)
    write_json(file, record)
    if failures := record.get("failures"):
        log.warning(f"{len(failures):,} {modality} files failed; {file} gives each one's cause.")


def extract(plan: ExtractPlan, store: Path) -> dict[str, Any]:
    """Gives the store's metadata, with its cost and what its checks found."""
    request = plan.request
    if request.name == "none":
        write_features(store, [], {"extractor": "none"})
        return {"extractor": "none", "seconds": 0}
    features = features_of(plan, pd.Index(read_table(paths.ITEM_IDS)["item_id"]))
    write_features(store, features, features.record)
    failures = [failure._asdict() for failure in features.failures]
    if failures:
        return features.record | {"failures": failures}
    return features.record


def features_of(plan: ExtractPlan, ids: pd.Index) -> Features:
    """Of these items, among those that were prepared."""
    modality = plan.request.modality
    row_ids = pd.Index(read_table(paths.ITEM_ORDER)["item_id"])
    inputs = read_table(paths.inputs(modality))
    pictures = None
    if modality == "visual":
        pictures = ((item, x) for item, x in read_shards(paths.IMAGES) if item in ids)
    features = Features(
        request=plan.request,
        ids=ids,
        inputs=inputs[inputs["item_id"].isin(ids)],
        row_ids=row_ids,
        impute=plan.impute,
        download=plan.download,
        cluster=read_cluster(),
        contents=pictures,
    )
    features.require_readable()
    return features
