"""Blend and the baselines on a project's log, for returning customers, and the time of an update.

It reads the test rows and the models of a project in which `dvc repro` has run.
"""

import argparse
import contextlib
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from tabulate import tabulate

from pipeline import api
from pipeline.datasets.events import DAY, without
from pipeline.project import paths
from pipeline.project.stages.inputs import read_part
from pipeline.training.metrics import HeldOut


def scores(model: api.Recommender, test: pd.DataFrame) -> dict[str, float]:
    """nDCG@20 on all test rows, on those that are new to their user, and on items never sold."""
    answers = model.catalogue.held_out(test)
    entries = answers.tocoo()
    degrees = np.pad(model.events.ones.sum(0), (0, answers.shape[1] - model.events.shape[1]))
    is_returning = (np.diff(model.history.indptr) > 0)[entries.row]

    def score(is_kept: np.ndarray, repeats: bool | None = None) -> float:
        places = entries.row[is_kept], entries.col[is_kept]
        rows = sparse.csr_array((entries.data[is_kept], places), answers.shape)
        held_out = HeldOut(without(rows, model.owned) if repeats is False else rows)
        if not len(held_out.users):
            return np.nan
        return held_out.mean(model.rank(held_out.users, 20, None, repeats).items, "ndcg@20")

    return {
        "users": len(np.unique(entries.row[is_returning])),
        "all": score(is_returning),
        "new to them": score(is_returning, repeats=False),
        "never sold": score(is_returning & (degrees[entries.col] == 0)),
    }


def update_seconds(model: api.Recommender, test: pd.DataFrame) -> float:
    """For the first day of the test rows, until the first list."""
    rows = test.filter(["user_id", "item_id", "timestamp"])
    day = rows[rows["timestamp"] < rows["timestamp"].min() + DAY]
    start = time.perf_counter()
    updated = model.update(day[day["item_id"].isin(model.catalogue.items)])
    updated.recommend(day["user_id"].iloc[0], unknown="popular")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--models", nargs="+", default=["trending", "buy_again", "blend"])
    options = parser.parse_args()
    table = []
    with contextlib.chdir(options.project):
        test = read_part("test")
        for name in options.models:
            model = api.load(paths.model(name))
            table.append(
                {"model": name, **scores(model, test), "update s": update_seconds(model, test)}
            )
    print(tabulate(table, "keys", "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
