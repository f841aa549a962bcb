"""Any dataset, by its name."""

import tempfile
from pathlib import Path

from pipeline.datasets import amazon, demo, local, movielens
from pipeline.datasets.options import MOVIELENS, DownloadOptions, SourceOptions
from pipeline.datasets.raw import RawData


def load(source: SourceOptions, options: DownloadOptions, demo_pictures: Path) -> RawData:
    if source.name == "demo":
        print("Generating the demo shop. Its data is synthetic.")
        return demo.generate(demo_pictures)
    if source.name == "local":
        return local.load(source)
    if source.name not in MOVIELENS:
        return amazon.load(source, options)
    with tempfile.TemporaryDirectory() as folder:
        movielens.unpack(source, options, Path(folder))
        return local.load(SourceOptions(name="local", interactions=folder))
