"""Pack the items' pictures into shards, and list those that failed."""

import logging

import pandas as pd

from pipeline.datasets.fetching.collector import Collector
from pipeline.project import paths
from pipeline.project.stages.plans import ImagesPlan, read_cluster
from pipeline.store.pictures import write_shards
from pipeline.store.tables import read_table, write_csv

log = logging.getLogger(__name__)


def run() -> None:
    inputs = read_table(paths.inputs("visual"))
    pictures = Collector(inputs, ImagesPlan.read("images").download, read_cluster())
    listing = paths.IMAGES / "failures.csv"
    try:
        write_shards(paths.IMAGES, pictures)
    finally:
        write_csv(listing, pd.DataFrame(pictures.failures, columns=["item_id", "image", "cause"]))
        if pictures.failures:
            log.warning(
                f"{len(pictures.failures):,} pictures failed; {listing} gives each one's cause."
            )
            log.warning("To try them again: dvc repro --force --single-item images && dvc repro")
