"""Drop the items whose picture failed, then divide the rows."""

import logging

import pandas as pd

from pipeline.datasets.preparing.filtering import catalogue_of
from pipeline.datasets.preparing.splitting import split
from pipeline.datasets.sieve import Sieve, counts, goal_rows
from pipeline.project import paths
from pipeline.project.stages.plans import SplitPlan
from pipeline.store.files import read_json, write_json
from pipeline.store.pictures import packed_ids
from pipeline.store.tables import read_table, write_table

log = logging.getLogger(__name__)


def run() -> None:
    plan = SplitPlan.read("split")
    # These only let the printed account start at "read". No output holds them, so the stage
    # need not depend on them.
    earlier_steps = read_json(paths.PREPARED / "filters.json")
    earlier_changes = read_json(paths.PREPARED / "item_changes.json")
    sieve = Sieve(
        rows=read_table(paths.PREPARED / "interactions.parquet"),
        removed=[*earlier_steps],
        item_changes=[*earlier_changes],
    )
    failed = set(read_table(paths.inputs("visual"))["item_id"]) - set(packed_ids(paths.IMAGES))
    catalogue = catalogue_of(sieve, read_table(paths.ITEM_IDS)["item_id"], failed, plan.filters)
    removed = sieve.removed[len(earlier_steps) :]
    if removed:
        log.info(f"The counts again, without the items whose picture failed:\n{sieve.as_text()}")
    whole = split(sieve.rows, plan.split)
    parts = {name: x if name == "train" else goal_rows(x) for name, x in whole.items()}
    for name, part in parts.items():
        write_table(paths.SPLIT / f"{name}.parquet", part, "interactions")
    # A later window's models learn from the earlier ones.
    windows = whole["test"].get("window", pd.Series(1, whole["test"].index))
    earlier = whole["test"][windows < plan.split.windows]
    write_table(paths.SPLIT / "earlier_windows.parquet", earlier, "interactions")
    # What else a model may know by the start of the test, although it is never scored.
    context = whole["validation"].drop(index=parts["validation"].index)
    write_table(paths.CONTEXT, context, "interactions")
    guests = read_table(paths.PREPARED / "guests.parquet")
    if plan.split.method == "temporal" and "timestamp" in guests:
        start = whole["test"].loc[windows == plan.split.windows, "timestamp"].min()
        guests = guests[guests["timestamp"] < start]
    write_table(paths.GUESTS, guests, "interactions")
    # Training needs every id, and must not open the test rows to find them.
    write_table(paths.SPLIT / "users.parquet", pd.DataFrame({"user_id": catalogue.users}), "users")
    write_table(paths.SPLIT / "items.parquet", pd.DataFrame({"item_id": catalogue.items}), "items")
    sizes = [counts("all", sieve.rows), *(counts(name, part) for name, part in parts.items())]
    record = {
        "method": plan.split.method,
        "removed": removed,
        "item_changes": sieve.item_changes[len(earlier_changes) :],
        "sizes": sizes,
    }
    write_json(paths.SPLIT / "split.json", record)
    log.info("Rows: " + ", ".join(f"{len(part):,} {name}" for name, part in parts.items()))
