"""Every row of docs/performance.md, as ratios within one run. It takes about an hour."""

import argparse
import json
import os
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import torch
from tabulate import tabulate

from benchmarks import epochs, extraction, peers, ranking, scale
from benchmarks.baby import arguments
from benchmarks.releases import Release, Spent, both
from pipeline.training.options import ContentOptions
from tests.twins import TWINS

Rows = Iterator[dict[str, object]]
SAME = "same work"
GRID = "--visual resnet50,noise --textual minilm,noise --splits paper,cold_items"
SWEPT = {
    "models": ["itemknn", "vbpr", "freedom", "blend"],
    "seeds": 3,
    "training": {"batch_size": 4096, "epochs": 40, "patience": 5},
    "model_settings": {
        "vbpr": {"learning_rate": 0.01},
        "freedom": {"learning_rate": 0.01, "regularization": 0},
    },
}


def _movies(
    releases: tuple[Release, Release], name: str, movies: Path, core: int, params: dict
) -> Iterator[tuple[str, Release, Path]]:
    """Projects that have run once, so that features are cached and kernels compiled.

    For the same work, today's code runs the first release's project, which has no probe.
    """
    first, now = releases
    tables = {"interactions": str(movies / "ratings.csv"), "items": str(movies / "items.csv")}
    params = params | {"dataset": {"name": "local", "min_interactions": core, **tables}}
    params["extractor"] = {"textual": "minilm", "pca": 128}
    for label, maker, runner in (("then", first, first), (SAME, first, now), ("now", now, now)):
        folder = maker.project(f"{name}-{label.replace(' ', '-')}", **params)
        if runner is now:  # The first release chose no settings.
            now.set(folder, tuning={"quick": False})
        if label == SAME and "blend" in params["models"]:
            now.set(folder, model_settings=scale.FIRST_EXPERTS)
        runner.run(folder, "dvc", "repro")
        yield label, runner, folder


def _compared(work: str, spent: dict[str, Spent]) -> Rows:
    for label, own in spent.items():
        row = {"work": f"{work}, {label}", "s": own.seconds, "CPU s": own.cpu_seconds}
        yield row | {"gain": spent["then"].seconds / own.seconds}


def commands(releases: tuple[Release, Release], movies: Path) -> Rows:
    """The best of three."""
    lists, runs, models = {}, {}, {"models": ["pop", "itemknn"]}
    for label, release, folder in _movies(releases, "commands", movies, 5, models):
        recommend, spent = (folder, "python", "-m", "pipeline", "recommend", "--user", "1"), []
        lists[label] = min(release.run(*recommend) for _ in range(3))
        for seed in range(3):
            release.set(folder, split={"seed": seed})
            spent.append(release.run(folder, "dvc", "repro"))
        runs[label] = min(spent)
    yield from (*_compared("recommend", lists), *_compared("repro", runs))


def sweep(releases: tuple[Release, Release], movies: Path) -> Rows:
    spent, short = {}, SWEPT | {"training": {"epochs": 1}, "seeds": 1}
    for label, release, folder in _movies(releases, "sweep", movies, 20, short):
        release.set(folder, **SWEPT)
        spent[label] = release.run(folder, "python", "-m", "pipeline", "sweep", *GRID.split())
        print(spent[label].output)
    return _compared("sweep", spent)


def training(releases: tuple[Release, Release], baby: Path) -> Rows:
    for name in ("lightgcn", "freedom"):
        command = "python", "-P", Path(__file__).with_name("race.py"), baby, name
        then, now = (json.loads(x.run(x.code, *command).output) for x in releases)
        goal, row = 0.99 * then["improvements"][-1]["test"], {"model": name}
        for side, run in (("then", then), ("now", now)):
            reached = (x["seconds"] for x in run["improvements"] if x["test"] >= goal)
            row |= {f"{side}, test": run["improvements"][-1]["test"]}
            row |= {f"{side}, s to 99%": next(reached, None), f"{side}, s in all": run["seconds"]}
        yield row


def twins(baby: Path) -> Rows:
    # Two processes, because our training changes the allocator's settings. They take turns.
    we, they = (ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2))
    gains = []
    for name in TWINS:
        ours = epochs.ours, baby, name, ContentOptions(pca=128)
        row = {"model": name, "twin s": they.submit(epochs.twin, baby, name).result()}
        row["ours s"] = we.submit(*ours).result()
        gains.append(row["twin s"] / row["ours s"])
        if torch.cuda.is_available():
            row["CUDA s"] = we.submit(*ours, "cuda").result()
        yield row | {"gain": gains[-1]}
    yield {"model": "geometric mean", "gain": statistics.geometric_mean(gains)}
    yield {"model": "a plain full ranking", "twin s": they.submit(ranking.plain, baby).result()}
    for name, seconds in we.submit(ranking.ours, baby).result().items():
        yield {"model": f"a full ranking: {name}", "ours s": seconds}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("movies", type=Path, help="holds ratings.csv and items.csv")
    parser.add_argument("--only", nargs="+", metavar="PART")
    parser.add_argument("--keep", type=Path, help="a new folder that keeps the projects")
    options: argparse.Namespace = parser.parse_args()
    baby, movies = options.folder.resolve(), options.movies.resolve()
    with both(options.keep and options.keep.resolve()) as releases:
        parts: dict[str, Callable] = {
            "commands": lambda: commands(releases, movies),
            "sweep": lambda: sweep(releases, movies),
            "training": lambda: training(releases, baby),
            "peers": lambda: peers.race(baby),
            "twins": lambda: twins(baby),
            "encoders": lambda: extraction.rates(movies / "items.csv"),
            "ray": lambda: scale.with_ray(releases[1]),
            "scale": lambda: scale.growth(*releases),
        }
        for name in options.only or parts:
            # Only the movies' vectors may come from an earlier run.
            cache = {"RECEVAL_CACHE": str(releases[1].scratch / "cache")}
            with patch.dict(os.environ, {} if name in ("commands", "sweep") else cache):
                rows = [*parts[name]()]
            print(f"\n{tabulate(rows, 'keys', 'pipe', floatfmt='.4g')}", flush=True)


if __name__ == "__main__":
    main()
