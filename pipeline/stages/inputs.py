"""Read earlier stages' outputs."""

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.errors import UserError
from pipeline.report.summary import Summary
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


def read_summary() -> Summary:
    if not paths.SUMMARY.exists():
        raise UserError("There are no results here yet. Run: dvc repro")
    return Summary.read(paths.SUMMARY)
