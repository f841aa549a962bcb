"""Every row of docs/performance.md, as ratios within one run. It takes about an hour."""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch
from tabulate import tabulate

from benchmarks import epochs, extraction, peers, ranking, scale
from benchmarks.baby import arguments
from benchmarks.releases import Release, Spent, both
from pipeline.training.options import ContentOptions
from tests.twins import TWINS

Rows = Iterator[dict[str, object]]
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


def _movies(release: Release, name: str, movies: Path, core: int, **params: object) -> Path:
    """A project that has run once, so that its features are cached and its kernels compiled."""
    tables = {"interactions": str(movies / "ratings.csv"), "items": str(movies / "items.csv")}
    dataset = {"name": "local", "min_interactions": core, **tables}
    params |= {"dataset": dataset, "extractor": {"textual": "minilm", "pca": 128}}
    if release.name == "now":  # The first release chose no settings.
        params["tuning"] = {"quick": False}
    release.run(folder := release.project(name, **params), "dvc", "repro")
    return folder


def _compared(work: str, then: Spent, now: Spent) -> dict[str, object]:
    row = {"work": work, "then s": then.seconds, "now s": now.seconds}
    row["gain"] = then.seconds / now.seconds
    return row | {"gain in CPU time": then.cpu_seconds / now.cpu_seconds}


def commands(releases: tuple[Release, Release], movies: Path) -> Rows:
    spent: dict[str, list[Spent]] = {}
    for release in releases:
        folder = _movies(release, "commands", movies, 5, models=["pop", "itemknn"])
        recommend = folder, "python", "-m", "pipeline", "recommend", "--user", "1"
        spent.setdefault("recommend", []).append(min(release.run(*recommend) for _ in range(3)))
        for seed, work in enumerate(("repro, with features", "repro, without features")):
            release.set(folder, split={"seed": seed})
            spent.setdefault(work, []).append(release.run(folder, "dvc", "repro"))
            release.set(folder, extractor={"visual": "none", "textual": "none"})
            release.run(folder, "dvc", "repro", "content")
    return (_compared(work, *sides) for work, sides in spent.items())


def sweep(releases: tuple[Release, Release], movies: Path) -> Rows:
    spent = []
    for release in releases:
        folder = _movies(release, "sweep", movies, 20, **SWEPT | {"training": {"epochs": 1}})
        release.set(folder, **SWEPT)
        spent.append(release.run(folder, "python", "-m", "pipeline", "sweep", *GRID.split()))
        print(spent[-1].output)
    yield _compared("sweep", *spent)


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
            print(f"\n{tabulate([*parts[name]()], 'keys', 'pipe', floatfmt='.4g')}", flush=True)


if __name__ == "__main__":
    main()
