"""Blend and the baselines on a project's log, for returning customers, and the time of an update.

It reads the split and the features of a project in which `dvc repro split content` has run.
"""

import argparse
import contextlib
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from tabulate import tabulate

from pipeline import api
from pipeline.datasets.dataset import PARTS, Dataset
from pipeline.datasets.events import DAY, without
from pipeline.project.config import load_params
from pipeline.project.stages.inputs import read_dataset
from pipeline.project.stages.resolving import resolve
from pipeline.training.experiment import Experiment
from pipeline.training.metrics import HeldOut


def scores(model: api.Recommender, dataset: Dataset) -> dict[str, float]:
    """nDCG@20 on all test rows, on those that are new to their user, and on items never sold."""
    answers = model.catalogue.held_out(dataset.rows("test"))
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


def update_seconds(model: api.Recommender, dataset: Dataset) -> float:
    """For the first day of the test rows, until the first list."""
    rows = dataset.rows("test").filter(["user_id", "item_id", "timestamp"])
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
    with contextlib.chdir(options.project):
        params = resolve(load_params()).params
        dataset = read_dataset(PARTS, params.used_modalities)
    table = []
    for name in options.models:
        experiment = Experiment(dataset, params.fitting(name), params.content)
        fitted = next(experiment.fit(name))
        start = time.perf_counter()
        model = experiment.for_test(fitted.model, name)
        seconds = {"refit s": time.perf_counter() - start}
        seconds["update s"] = update_seconds(model, dataset)
        row = {"model": name, "validation": fitted.fit.validation}
        table.append(row | scores(model, dataset) | seconds)
    print(tabulate(table, "keys", "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
