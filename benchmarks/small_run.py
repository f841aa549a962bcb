"""`dvc repro` after a new split, beside commit a9bc022 and without the warm helper.

Each project has run once, so its features are cached and its kernels compiled.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tabulate import tabulate

from benchmarks.releases import Release, Spent, both
from pipeline.warm import SWITCH


def after_new_splits(release: Release, folder: Path, seeds: Iterator[int]) -> Spent:
    """The quicker of two."""
    spent = []
    for _ in range(2):
        release.set(folder, split={"seed": next(seeds)})
        spent.append(release.run(folder, "dvc", "repro"))
    return min(spent)


def compared(releases: tuple[Release, Release], name: str, **params: Any) -> Iterator[dict]:
    earlier, now = releases
    seeds = iter(range(100))
    folders = {release: release.project(name, **params) for release in releases}
    for release, folder in folders.items():
        release.run(folder, "dvc", "repro")
    spent = {x.name: after_new_splits(x, folder, seeds) for x, folder in folders.items()}
    with patch.dict(os.environ, {SWITCH: "1"}):
        spent["now, with fresh stages"] = after_new_splits(now, folders[now], seeds)
    for label, own in spent.items():
        share = own.cpu_seconds / spent[earlier.name].cpu_seconds
        row = {"run": name, "code": label, "s": own.seconds, "CPU s": own.cpu_seconds}
        yield row | {"share of the earlier CPU s": share}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interactions", type=Path)
    parser.add_argument("items", type=Path)
    parser.add_argument("--visual", default="resnet50")
    parser.add_argument("--models", nargs="+", default=["pop", "itemknn"])
    options = parser.parse_args()
    tables = {key: str(getattr(options, key).resolve()) for key in ("interactions", "items")}
    with both() as releases:
        rows = compared(
            releases,
            "+".join(options.models),
            dataset={"name": "local", **tables},
            extractor={"visual": options.visual, "textual": "minilm"},
            models=options.models,
        )
        print(tabulate(rows, "keys", "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
