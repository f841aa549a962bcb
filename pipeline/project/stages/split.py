"""Drop the items whose picture failed, then deal the rows into parts."""

import logging

import pandas as pd

from pipeline.datasets.accounts import counts
from pipeline.datasets.preparing import tally
from pipeline.datasets.preparing.filtering import filtered, with_working_pictures
from pipeline.datasets.preparing.split import Split
from pipeline.project import paths
from pipeline.project.stages.inputs import read_shop, write_known
from pipeline.project.stages.plans import SplitPlan
from pipeline.store.files import write_json
from pipeline.store.pictures import packed_ids
from pipeline.store.tables import read_table, write_table

log = logging.getLogger(__name__)


def run() -> None:
    plan = SplitPlan.read("split")
    filters = plan.filters
    screened = read_shop(paths.SCREENED)
    failed = set(read_table(paths.inputs("visual"))["item_id"]) - set(packed_ids(paths.IMAGES))
    split = Split.of(
        with_working_pictures(screened, failed, filters), filters, plan.split, plan.fixes_items
    )
    write_known(split)
    tables = split.tables()
    for name, rows in tables.items():
        write_table(paths.SPLIT / f"{name}.parquet", rows, "interactions")

    # The account goes on where that of `prepare` ended.
    prepared = filtered(screened, filters)
    kept = filtered(with_working_pictures(prepared, failed, filters), filters)
    removed = kept.account.removed[len(prepared.account.removed) :]
    for step in removed:
        log.info(
            "Removed {rows:,} rows, {users:,} users and {items:,} items: {step}.".format(**step)
        )
    users = kept.customers["user_id"].drop_duplicates().sort_values()
    write_table(paths.SPLIT / "users.parquet", users.to_frame(), "users")
    write_table(paths.SPLIT / "items.parquet", pd.DataFrame({"item_id": kept.items}), "items")
    sizes = [counts("all", kept.customers), *(counts(*x) for x in tables.items())]
    if len(context := split.unscored()):
        sizes.append(counts("held out as context", context))
    record = {
        "method": plan.split.method,
        "catches_up": split.catches_up,
        "removed": removed,
        "items_without_rows": tally.items_without_rows(kept),
        "sizes": sizes,
    }
    write_json(paths.SPLIT / "split.json", record)
    log.info("Rows: " + ", ".join(f"{len(rows):,} {name}" for name, rows in tables.items()))
