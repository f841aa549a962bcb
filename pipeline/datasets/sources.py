"""Any dataset, by its name."""

import tempfile
from pathlib import Path

from pipeline.datasets import amazon, copies, demo, local, movielens
from pipeline.datasets.options import COPIES, MOVIELENS, DownloadOptions, SourceOptions
from pipeline.datasets.raw import RawData


def load(
    source: SourceOptions, options: DownloadOptions, demo_pictures: Path, for_ratings: bool = False
) -> RawData:
    if source.name == "demo":
        print("Generating the demo shop. Its data is synthetic.")
        return demo.generate(demo_pictures)
    if source.name == "local":
        return local.load(source)
    if source.name in COPIES:
        return copies.load(source)
    if source.name not in MOVIELENS:
        return (amazon.load_for_ratings if for_ratings else amazon.load)(source, options)
    with tempfile.TemporaryDirectory() as folder:
        movielens.unpack(source, options, Path(folder))
        return local.load(SourceOptions(name="local", interactions=folder))
