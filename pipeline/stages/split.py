"""Drop the items whose picture failed, then divide the rows."""

import logging

import pandas as pd

from pipeline.datasets.preparing.filtering import catalogue_of
from pipeline.datasets.preparing.splitting import split
from pipeline.datasets.sieve import Sieve, counts
from pipeline.stages import paths
from pipeline.stages.plans import SplitPlan
from pipeline.store.files import write_json
from pipeline.store.pictures import packed_ids
from pipeline.store.tables import read_table, write_table

log = logging.getLogger(__name__)


def run() -> None:
    plan = SplitPlan.read("split")
    sieve = Sieve(read_table(paths.PREPARED / "interactions.parquet"))
    failed = set(read_table(paths.inputs("visual"))["item_id"]) - set(packed_ids(paths.IMAGES))
    catalogue = catalogue_of(sieve, read_table(paths.ITEM_IDS)["item_id"], failed, plan.filters)
    if sieve.removed:
        log.info(sieve.as_text())
    parts = split(sieve.rows, plan.split)
    for name, part in parts.items():
        write_table(paths.SPLIT / f"{name}.parquet", part, "interactions")
    # A later window's models learn from the earlier ones.
    windows = parts["test"].get("window", pd.Series(1, parts["test"].index))
    earlier = parts["test"][windows < plan.split.windows]
    write_table(paths.SPLIT / "earlier_windows.parquet", earlier, "interactions")
    # Training needs every id, and must not open the test rows to find them.
    write_table(paths.SPLIT / "users.parquet", pd.DataFrame({"user_id": catalogue.users}), "users")
    write_table(paths.SPLIT / "items.parquet", pd.DataFrame({"item_id": catalogue.items}), "items")
    sizes = [counts("all", sieve.rows), *(counts(name, part) for name, part in parts.items())]
    record = {"method": plan.split.method, "removed": sieve.removed, "sizes": sizes}
    write_json(paths.SPLIT / "split.json", record)
    log.info("Rows: " + ", ".join(f"{len(part):,} {name}" for name, part in parts.items()))
