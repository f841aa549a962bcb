"""Items added to a fitted model, and `update` beside a full fit.

It reads the split and the features of a project in which `dvc repro` has run.
"""

import argparse
import contextlib
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline import api
from pipeline.datasets.dataset import PARTS, Dataset
from pipeline.project.config import load_params
from pipeline.project.stages.inputs import read_dataset


def timed(work):
    start = time.perf_counter()
    return work(), round(time.perf_counter() - start, 2)


def ndcg(model: api.Recommender, test: pd.DataFrame) -> float:
    return round(api.evaluate(model, test)["ndcg@20"], 2)


def new_items(dataset: Dataset, name: str, scored: str) -> dict[str, float]:
    """A tenth of the items is left out of the fit, and then added."""
    items = dataset.catalogue.items
    new = items[np.random.default_rng(0).random(len(items)) < 0.1]
    features = {m: pd.DataFrame(x, items) for m, x in dataset.features.items()}
    rows, test = dataset.rows(*PARTS[: PARTS.index(scored)]), dataset.rows(scored)
    known = {m: x.drop(new) for m, x in features.items()}
    model, fit = timed(lambda: api.fit(rows[~rows["item_id"].isin(new)], name, features=known))
    grown, adding = timed(
        lambda: model.add_items(features={m: x.loc[new] for m, x in features.items()})
    )
    lists, wanted = grown.recommend(), test[test["item_id"].isin(new)]
    return {
        "without": ndcg(model, test),
        "with": ndcg(grown, test),
        "% of their rows found": round(100 * len(wanted.merge(lists)) / len(wanted), 1),
        "% of places": round(100 * float(lists["item_id"].isin(new).mean()), 1),
        "scale": grown.content.scale,
        "fit s": fit,
        "add s": adding,
    }


def new_rows(dataset: Dataset, name: str, scored: str) -> dict[str, float]:
    """The last tenth of the rows, by time or else at random, comes through `update`."""
    rows, test = dataset.rows(*PARTS[: PARTS.index(scored)]), dataset.rows(scored)
    rows = rows if "timestamp" in rows else rows.sample(frac=1, random_state=0)
    items = dataset.catalogue.items
    features = {m: pd.DataFrame(x, items) for m, x in dataset.features.items()}
    full, fit = timed(lambda: api.fit(rows, name, features=features))
    early = api.fit(rows[: -len(rows) // 10], name, features=features)
    updated, seconds = timed(
        lambda: early.add_items(features=features).update(rows[-len(rows) // 10 :])
    )
    return {
        "full fit": ndcg(full, test),
        "updated": ndcg(updated, test),
        "fit s": fit,
        "update s": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--models", nargs="+", default=["blend", "lightgcn"])
    parser.add_argument("--on", default="test", choices=PARTS[1:])
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # Test rows name the items that were left out.
    with contextlib.chdir(options.project):
        dataset = read_dataset(PARTS, load_params().used_modalities)
    for name in options.models:
        for measure in (new_items, new_rows):
            print(name, measure(dataset, name, options.on), flush=True)


if __name__ == "__main__":
    main()
