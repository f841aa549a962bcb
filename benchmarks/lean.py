"""Blend's fit, file and lists beside those of commit a9bc022, in one run.

The films come from a project in which `dvc repro` has run. The two shops are synthetic.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tabulate import tabulate

from pipeline import api
from pipeline.project.scaffold import environment, git

REPOSITORY, EARLIER = Path(__file__).parents[1], "a9bc022"
# Users, items and rows.
SIZES = {"baby": (19_445, 7_050, 160_792), "large": (100_000, 100_000, 1_000_000)}


def synthetic(users: int, items: int, rows: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Each user mostly stays within one of 50 groups, which the features show."""
    random = np.random.default_rng(0)
    user = random.integers(users, size=rows)
    item = (items * random.random(rows) ** 2).astype(int)
    item = np.where(random.random(rows) < 0.7, item // 50 * 50 + user % 50, item)
    item[:items] = np.arange(items)
    centres = random.standard_normal((50, 32))[np.arange(items) % 50]
    features = {m: centres + random.standard_normal((items, 32)) for m in ("visual", "textual")}
    return pd.DataFrame({"user_id": user, "item_id": item}), features


def films(project: Path) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    features = {
        m: pd.read_parquet(project / f"data/features/{m}.parquet") for m in ("visual", "textual")
    }
    return pd.read_parquet(project / "data/prepared/interactions.parquet"), features


def measure(data: str) -> dict[str, float]:
    """With whichever release is on the path. A small fit first compiles the kernels."""
    small, vectors = synthetic(300, 200, 3000)
    api.fit(small, "blend", features=vectors).recommend("1")
    rows, features = synthetic(*SIZES[data]) if data in SIZES else films(Path(data))
    start = time.perf_counter()
    model = api.fit(rows, "blend", features=features)
    found = {"fit s": time.perf_counter() - start}
    with TemporaryDirectory() as folder:
        model.save(file := Path(folder) / "model")
        found["file MB"] = file.stat().st_size / 1e6
    times = []
    for user in model.catalogue.users[:300]:
        start = time.perf_counter()
        model.recommend(user)
        times.append(time.perf_counter() - start)
    return found | {"list ms": 1000 * float(np.median(times))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="baby, large, or a project's folder")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        print(json.dumps(measure(options.data[0])))
        return
    table = []
    with TemporaryDirectory() as folder:
        git(REPOSITORY, "clone", "--quiet", ".", folder)
        git(Path(folder), "checkout", "--quiet", EARLIER)
        for data in options.data:
            for name, code in ((EARLIER, folder), ("today", REPOSITORY)):
                variables = environment() | {"PYTHONPATH": str(code)}
                variables["RECEVAL_CACHE"] = f"{folder}/cache of {name}"
                command = [sys.executable, "-P", __file__, "--here", data]
                found = json.loads(subprocess.check_output(command, env=variables))
                table.append({"data": Path(data).name, "code": name, **found})
                print(table[-1], flush=True)
    print(tabulate(table, "keys", "pipe", floatfmt=".1f"))


if __name__ == "__main__":
    main()
