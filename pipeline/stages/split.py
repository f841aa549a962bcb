"""Drop the items whose picture failed, then divide the rows."""

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.filtering import Sieve, counts
from pipeline.datasets.splitting import split
from pipeline.stages import paths
from pipeline.stages.plans import SplitPlan
from pipeline.store.files import write_json
from pipeline.store.pictures import packed_ids
from pipeline.store.tables import read_table, write_table


def run() -> None:
    plan = SplitPlan.read("split")
    sieve = Sieve(read_table(paths.PREPARED / "interactions.parquet"))
    images, usable = read_table(paths.PREPARED / "items.parquet")["image"], packed_ids(paths.IMAGES)
    if plan.filters.missing == "drop" and (images != "").sum() > len(usable):
        remedy = f"See {paths.IMAGES}/failures.csv, or set dataset.missing to impute."
        sieve.keep_items("items whose picture failed", usable, remedy)
        sieve.keep_core(plan.filters.min_interactions)
        print(sieve.as_text())
    parts = split(sieve.rows, plan.split)
    for name, part in parts.items():
        write_table(paths.SPLIT / f"{name}.parquet", part, "interactions")
    # Training needs every id, and must not open the test rows to find them.
    catalogue = Catalogue.of(sieve.rows)
    write_table(paths.SPLIT / "users.parquet", pd.DataFrame({"user_id": catalogue.users}), "users")
    write_table(paths.SPLIT / "items.parquet", pd.DataFrame({"item_id": catalogue.items}), "items")
    sizes = [counts("all", sieve.rows), *(counts(name, part) for name, part in parts.items())]
    record = {"method": plan.split.method, "removed": sieve.removed, "sizes": sizes}
    write_json(paths.SPLIT / "split.json", record)
    print("Rows: " + ", ".join(f"{len(part):,} {name}" for name, part in parts.items()))
