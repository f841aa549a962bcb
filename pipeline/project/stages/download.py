"""Fetch or read the dataset into plain tables."""

from pipeline.datasets.sources.base import open_source
from pipeline.project import paths
from pipeline.project.stages.inputs import write_shop
from pipeline.project.stages.plans import DownloadPlan


def run() -> None:
    plan = DownloadPlan.read("download")
    (pictures := paths.RAW / "pictures").mkdir(parents=True, exist_ok=True)
    shop = open_source(plan.source, plan.download, pictures).load()
    (pictures / "README").write_text("Pictures that the source has made, if any.\n")
    write_shop(paths.RAW, shop)
