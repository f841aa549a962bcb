"""Our speed beside that of other libraries and of the twins, as ratios within one run."""

import argparse
import os
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from tabulate import tabulate

from benchmarks import epochs, extraction, peers, scale
from benchmarks.baby import arguments
from pipeline.models import model_class
from pipeline.training.options import ContentOptions
from tests.twins import TWINS

Rows = Iterator[dict[str, object]]


def twins(baby: Path) -> Rows:
    # Two processes, because our training changes the allocator's settings. They take turns.
    we, they = (ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2))
    gains = {}
    for name in TWINS:
        ours = epochs.ours, baby, name, ContentOptions(pca=128)
        row = {"model": name, "twin s": they.submit(epochs.twin, baby, name).result()}
        row["ours s"] = we.submit(*ours).result()
        gains[name] = row["twin s"] / row["ours s"]
        if torch.cuda.is_available():
            row["CUDA s"] = we.submit(*ours, "cuda").result()
        yield row | {"gain": gains[name]}
    same_work = [gain for name, gain in gains.items() if not model_class(name).uses_content]
    yield {"model": "geometric mean, without content", "gain": statistics.geometric_mean(same_work)}
    yield {"model": "geometric mean, of all", "gain": statistics.geometric_mean(gains.values())}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("movies", type=Path, help="holds ratings.csv and items.csv")
    parser.add_argument("--only", nargs="+", metavar="PART")
    parser.add_argument("--keep", type=Path, help="a new folder that keeps the projects")
    options: argparse.Namespace = parser.parse_args()
    baby = options.folder.resolve()
    movies = options.movies.resolve()
    with TemporaryDirectory() as temporary:
        scratch = options.keep.resolve() if options.keep else Path(temporary)
        parts: dict[str, Callable] = {
            "peers": lambda: peers.race(baby),
            "twins": lambda: twins(baby),
            "encoders": lambda: extraction.rates(movies / "items.csv"),
            "scale": lambda: scale.growth(scratch),
        }
        for name in options.only or parts:
            with patch.dict(os.environ, RECEVAL_CACHE=str(scratch / "cache")):
                rows = [*parts[name]()]
            print(f"\n{tabulate(rows, 'keys', 'pipe', floatfmt='.4g')}", flush=True)


if __name__ == "__main__":
    main()
