"""Read the split, for the stages that follow it."""

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.stages import paths
from pipeline.store.tables import read_table


def read_part(name: str) -> pd.DataFrame:
    return read_table(paths.SPLIT / f"{name}.parquet")


def read_catalogue(train: pd.DataFrame, cold_users: bool, cold_items: bool) -> Catalogue:
    trained = Catalogue.of(train)
    return Catalogue(
        pd.Index(read_part("users")["user_id"]) if cold_users else trained.users,
        pd.Index(read_part("items")["item_id"]) if cold_items else trained.items,
    )
