"""`dvc repro` after a new split, beside commit a9bc022 and without the warm helper.

Each project has run once before, so its features are cached and its kernels compiled.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from tabulate import tabulate

from benchmarks.releases import Release, Spent, both
from pipeline.project.warm import SWITCH

QUICK = ["pop", "itemknn"]
DEFAULT = [*QUICK, "bprmf", "lightgcn", "vbpr", "freedom", "blend"]


def prepared(release: Release, movies: Path) -> Path:
    tables = {"interactions": str(movies / "ratings.csv"), "items": str(movies / "items.csv")}
    folder = release.project(
        "movies",
        dataset={"name": "local", **tables},
        extractor={"textual": "minilm"},
        models=DEFAULT,
        seeds=1,
        training={"epochs": 1},
    )
    release.run(folder, "dvc", "repro")
    release.set(folder, seeds=3, training={"epochs": 200})
    return folder


def row(work: str, release: Release, spent: Spent) -> dict[str, object]:
    return {"work": work, "code": release.name, "s": spent.seconds, "CPU s": spent.cpu_seconds}


def quick_runs(folders: dict[Release, Path], now: Release) -> Iterator[dict[str, object]]:
    for release, folder in folders.items():
        release.set(folder, models=QUICK, split={"seed": 1})
        yield row("a quick run", release, release.run(folder, "dvc", "repro"))
    now.set(folders[now], split={"seed": 2})
    with patch.dict(os.environ, {SWITCH: "1"}):
        yield row("with fresh stages", now, now.run(folders[now], "dvc", "repro"))


def default_runs(folders: dict[Release, Path]) -> Iterator[dict[str, object]]:
    """The releases take turns with each stage, because a shared machine's speed drifts."""
    for release, folder in folders.items():
        release.set(folder, models=DEFAULT, split={"seed": 3})
    steps = {"probe": ["probe"], "quick models": [f"train@{name}" for name in QUICK]}
    steps |= {name: [f"train@{name}"] for name in DEFAULT if name not in QUICK}
    steps["the rest"] = []
    for work, targets in steps.items():
        for release, folder in folders.items():
            yield row(work, release, release.run(folder, "dvc", "repro", *targets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("movies", type=Path, help="holds ratings.csv and items.csv")
    movies = parser.parse_args().movies.resolve()
    with both() as (earlier, now):
        folders = {release: prepared(release, movies) for release in (earlier, now)}
        rows = [*quick_runs(folders, now), *default_runs(folders)]
    print(tabulate(rows, "keys", "pipe", floatfmt=".1f"))


if __name__ == "__main__":
    main()
