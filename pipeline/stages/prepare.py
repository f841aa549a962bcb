"""Filter the interactions, and settle each item's text and picture."""

from pipeline.datasets.filtering import prepare
from pipeline.datasets.raw import RawData
from pipeline.stages import paths
from pipeline.stages.plans import PreparePlan
from pipeline.store.files import write_json
from pipeline.store.tables import read_table, write_table


def run() -> None:
    raw = RawData(
        *(read_table(paths.RAW / f"{name}.parquet") for name in ("interactions", "items"))
    )
    sieve, items = prepare(raw, PreparePlan.read("prepare").filters)
    print(sieve.as_text())
    write_table(paths.PREPARED / "interactions.parquet", sieve.rows, "interactions")
    write_table(paths.PREPARED / "items.parquet", items, "items")
    write_table(paths.ITEM_ORDER, raw.item_order(), "items")
    write_json(paths.PREPARED / "filters.json", sieve.removed)
    write_json(paths.PREPARED / "notes.json", sieve.notes)
