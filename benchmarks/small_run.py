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
from pipeline.warm import SWITCH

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


def after_a_new_split(release: Release, folder: Path, models: list[str], seed: int) -> Spent:
    release.set(folder, models=models, split={"seed": seed})
    return release.run(folder, "dvc", "repro")


def compared(releases: tuple[Release, Release], movies: Path) -> Iterator[dict[str, object]]:
    folders = {release: prepared(release, movies) for release in releases}
    now = releases[1]

    def row(models: str, code: str, spent: Spent) -> dict[str, object]:
        return {"models": models, "code": code, "s": spent.seconds, "CPU s": spent.cpu_seconds}

    for release, folder in folders.items():
        yield row("quick", release.name, after_a_new_split(release, folder, QUICK, seed=1))
    with patch.dict(os.environ, {SWITCH: "1"}):
        yield row("quick", "fresh stages", after_a_new_split(now, folders[now], QUICK, seed=2))
    for release, folder in folders.items():
        yield row("default", release.name, after_a_new_split(release, folder, DEFAULT, seed=3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("movies", type=Path, help="holds ratings.csv and items.csv")
    movies = parser.parse_args().movies.resolve()
    with both() as releases:
        print(tabulate(compared(releases, movies), "keys", "pipe", floatfmt=".1f"))


if __name__ == "__main__":
    main()
