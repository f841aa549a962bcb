"""Read earlier stages' outputs."""

import json
from collections.abc import Iterable

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.raw import Account, RawData
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.store.features import FeatureStore
from pipeline.store.tables import read_metadata, read_table


def read_account() -> Account:
    metadata = read_metadata(paths.RAW / "interactions.parquet")
    return Account(**json.loads(metadata.get("account", "{}")))


def read_raw() -> RawData:
    interactions = paths.RAW / "interactions.parquet"
    items = paths.RAW / "items.parquet"
    guests = paths.RAW / "guests.parquet"
    account = read_account()
    return RawData(
        interactions=read_table(interactions),
        items=read_table(items),
        folder=read_metadata(items).get("folder") or None,
        account=account,
        guests=read_table(guests) if guests.exists() else None,
        items_from_orders=account.settled.get("items_from_orders", False),
    )


def read_part(name: str) -> pd.DataFrame:
    if not paths.SPLIT.exists():
        raise UserError("There is no split here yet. Run: dvc repro")
    return read_table(paths.SPLIT / f"{name}.parquet")


def read_dataset(parts: Iterable[str], modalities: Iterable[str] = ()) -> Dataset:
    """With these parts of the split, and those of the modalities that have an extractor."""
    users, items = (pd.Index(read_part(f"{side}s")[f"{side}_id"]) for side in ("user", "item"))
    stores = {modality: FeatureStore(paths.features(modality)) for modality in modalities}
    features = {m: x.vectors(items) for m, x in stores.items() if x.metadata["extractor"] != "none"}
    rows = {name: read_part(name) for name in parts}
    if not paths.CONTEXT.exists():  # An earlier release made this split.
        return Dataset.of(rows, Catalogue(users, items), features)
    if "validation" in rows:
        rows["validation"] = pd.concat([rows["validation"], read_table(paths.CONTEXT)])
    guests = read_table(paths.PREPARED / "guests.parquet" if "test" in rows else paths.GUESTS)
    return Dataset.of(rows, Catalogue(users, items), features, guests)
