"""Fetch or read the dataset into two plain tables."""

from pipeline.datasets import amazon, demo, local
from pipeline.stages import paths
from pipeline.stages.plans import DownloadPlan
from pipeline.store.tables import write_table


def run() -> None:
    plan = DownloadPlan.read("download")
    if plan.source.name == "demo":
        print("Generating the demo shop. Its data is synthetic.")
        raw = demo.generate(paths.RAW / "pictures")
    elif plan.source.name == "local":
        raw = local.load(plan.source)
    else:
        raw = amazon.load(plan.source, plan.download)
    write_table(paths.RAW / "interactions.parquet", raw.interactions, "interactions")
    write_table(paths.RAW / "items.parquet", raw.items, "items")
