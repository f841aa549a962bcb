"""Fetch or read the dataset into two plain tables."""

from pipeline.datasets import sources
from pipeline.stages import paths
from pipeline.stages.plans import DownloadPlan
from pipeline.store.tables import write_table


def run() -> None:
    plan = DownloadPlan.read("download")
    raw = sources.load(plan.source, plan.download, paths.RAW / "pictures")
    write_table(paths.RAW / "interactions.parquet", raw.interactions, "interactions")
    write_table(paths.RAW / "items.parquet", raw.items, "items")
