"""Time and peak memory of every stage on synthetic shops of growing size."""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from ruamel.yaml import YAML
from tabulate import tabulate

from tests.checkpoints import Checkpoints
from tests.projects import Project

# Users, items and rows. The large shop has at least ten times Baby's of each.
SIZES = {
    "baby": (19_445, 7_050, 160_792),
    "large": (200_000, 100_000, 2_000_000),
}


def write_shop(folder: Path, users: int, items: int, rows: int) -> dict[str, object]:
    """Popularity falls as a power law, and each user mostly stays within one of 50 groups."""
    random = np.random.default_rng(0)
    user = np.concatenate(
        [np.arange(5 * users) % users, random.integers(users, size=rows - 5 * users)]
    )
    item = (items * random.random(rows) ** 2).astype(int)
    item = np.where(random.random(rows) < 0.7, item // 50 * 50 + user % 50, item)
    item[:items] = np.arange(items)
    pd.DataFrame({"user_id": user, "item_id": item}).to_csv(folder / "rows.csv", index=False)
    file = io.BytesIO()
    for number in range(items):
        Image.fromarray(random.integers(256, size=(48, 48, 3), dtype=np.uint8)).save(file, "BMP")
        (folder / f"{number}.bmp").write_bytes(file.getvalue())
        file = io.BytesIO()
    table = [(i, f"kind {i % 50} no {i}", f"{i}.bmp") for i in range(items)]
    pd.DataFrame(table, columns=["item_id", "description", "image"]).to_csv(
        folder / "items.csv", index=False
    )
    tables = {"interactions": str(folder / "rows.csv"), "items": str(folder / "items.csv")}
    return {"name": "local", "min_interactions": 0, **tables}


def measured(project: Project, command: str) -> tuple[float, float]:
    """Seconds and peak megabytes, through a small parent: a child inherits its parent's peak."""
    probe = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", probe, *command.split()],
        cwd=project.folder,
        env=project.environment(),
    )
    return time.perf_counter() - start, int(output.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--models", nargs="+", default=["lightgcn", "freedom", "blend"])
    options = parser.parse_args()
    table: dict[str, dict[str, object]] = {}
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            os.environ["RECEVAL_CACHE"] = str(folder / "cache")
            # Tiny random encoders: the real ones' cost per item is in benchmarks.extraction.
            tiny = Checkpoints(folder / "weights")
            project = Project(
                folder / "project",
                dataset=write_shop(folder, *SIZES[size]),
                extractors={name: {"checkpoint": tiny[name]} for name in ("resnet50", "sbert")},
                split={"method": "mmrec"},
                models=options.models,
                training={"epochs": 1, "batch_size": 2048},
            )
            for name, stage in YAML(typ="safe").load(project.folder / "dvc.yaml")["stages"].items():
                for model in {"train": options.models, "extract": []}.get(name, [""]):
                    command = stage.get("do", stage)["cmd"].replace("${item}", model)
                    seconds, megabytes = measured(project, command)
                    row = table.setdefault(f"{name} {model}", {"stage": f"{name} {model}"})
                    row |= {f"{size} s": round(seconds, 1), f"{size} MB": round(megabytes)}
                    print(row, flush=True)
            for model, cost in project.json("costs.json")["models"].items():
                if cost["seconds_per_epoch"]:
                    row = table.setdefault(model, {"stage": f"one epoch of {model}"})
                    row[f"{size} s"] = round(cost["seconds_per_epoch"], 2)
    print(tabulate(table.values(), "keys", "pipe"))


if __name__ == "__main__":
    main()
