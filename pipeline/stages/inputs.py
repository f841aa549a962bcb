"""Read earlier stages' outputs."""

import numpy as np
import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.errors import UserError
from pipeline.extractors.catalogue import MODALITIES
from pipeline.report.summary import Summary
from pipeline.stages import paths
from pipeline.store.features import FeatureStore
from pipeline.store.tables import read_table


def read_part(name: str) -> pd.DataFrame:
    if not paths.SPLIT.exists():
        raise UserError("There is no split here yet. Run: dvc repro")
    return read_table(paths.SPLIT / f"{name}.parquet")


def read_catalogue(train: pd.DataFrame, cold_users: bool, cold_items: bool) -> Catalogue:
    trained = Catalogue.of(train)
    return Catalogue(
        pd.Index(read_part("users")["user_id"]) if cold_users else trained.users,
        pd.Index(read_part("items")["item_id"]) if cold_items else trained.items,
    )


def read_features(catalogue: Catalogue) -> dict[str, np.ndarray]:
    """For the modalities that have an extractor."""
    stores = {modality: FeatureStore(paths.features(modality)) for modality in MODALITIES}
    return {
        modality: store.vectors(catalogue.items)
        for modality, store in stores.items()
        if store.metadata["extractor"] != "none"
    }


def read_summary() -> Summary:
    if not paths.SUMMARY.exists():
        raise UserError("There are no results here yet. Run: dvc repro")
    return Summary.read(paths.SUMMARY)
