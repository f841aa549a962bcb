"""Fetch or read the dataset into plain tables."""

from pipeline.datasets.sources.base import open_source
from pipeline.project import paths
from pipeline.project.stages.plans import DownloadPlan
from pipeline.store.tables import write_table


def run() -> None:
    plan = DownloadPlan.read("download")
    (pictures := paths.RAW / "pictures").mkdir(parents=True, exist_ok=True)
    raw = open_source(plan.source, plan.download, pictures).load()
    (pictures / "README").write_text("Pictures that the source has made, if any.\n")
    write_table(
        paths.RAW / "interactions.parquet",
        raw.interactions,
        "interactions",
        account=vars(raw.account),
    )
    write_table(paths.RAW / "items.parquet", raw.items, "items", folder=raw.folder or "")
    guests = raw.interactions[["item_id"]][:0] if raw.guests is None else raw.guests
    write_table(paths.RAW / "guests.parquet", guests, "interactions")
