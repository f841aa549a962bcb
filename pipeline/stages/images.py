"""Pack the items' pictures into shards, and list those that failed."""

import pandas as pd

from pipeline.datasets.pictures import Failure, PictureCollector
from pipeline.stages import paths
from pipeline.stages.plans import ImagesPlan, read_cluster
from pipeline.store.pictures import write_shards
from pipeline.store.tables import read_table, write_csv


def run() -> None:
    items = read_table(paths.PREPARED / "items.parquet", ["item_id", "image"])
    pictures = PictureCollector(items, ImagesPlan.read("images").download, read_cluster())
    listing = paths.IMAGES / "failures.csv"
    try:
        write_shards(paths.IMAGES, pictures)
    finally:
        write_csv(listing, pd.DataFrame(pictures.failures, columns=list(Failure._fields)))
        if pictures.failures:
            print(f"{len(pictures.failures):,} pictures failed; {listing} gives each one's cause.")
            print("To try them again: dvc repro --force --single-item images && dvc repro")
