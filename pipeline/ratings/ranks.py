"""The study's tables: ranks by dataset, and their averages by algorithm and by category."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pipeline.ratings.algorithms import ALGORITHMS
from pipeline.ratings.runs import Outcome

# Errors that agree to this many decimals tie: several learners predict exactly the mean.
_DECIMALS = 6


def combined(folds: Sequence[Outcome]) -> dict[str, Any]:
    """Means over the folds. An algorithm that fails on one fails as a whole."""
    verdict = next((fold for fold in folds if fold.status != "ok"), folds[0])
    row = {"status": verdict.status, "cause": verdict.cause}
    names = ("rmse", "mae", "seconds") if verdict.status == "ok" else ("seconds",)
    return row | {x: float(np.mean([getattr(fold, x) for fold in folds])) for x in names}


def ranked(runs: pd.DataFrame) -> pd.DataFrame:
    """From `dataset, algorithm, status, rmse, rmse_of_mean`, without the unavailable ones.

    Failures come last, and ties share their average rank.
    """
    runs = runs[runs["status"] != "unavailable"]
    error = runs["rmse"].astype(float).round(_DECIMALS)
    return runs.assign(
        category=runs["algorithm"].map(lambda name: ALGORITHMS[name].category),
        rank=error.groupby(runs["dataset"]).rank(na_option="bottom"),
        failed=runs["status"] != "ok",
        loses=error > runs["rmse_of_mean"].round(_DECIMALS),
    )


def averages(ranks: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    groups = ranks.groupby(by, sort=False)
    columns = {
        "runs": groups.size(),
        "average rank": groups["rank"].mean(),
        "failed %": 100 * groups["failed"].mean(),
        "worse than the mean %": 100 * groups["loses"].mean(),
    }
    return pd.DataFrame(columns).reset_index()


def tables(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    ranks = ranked(runs)
    shown = [
        "dataset",
        "rank",
        "algorithm",
        "category",
        "rmse",
        "mae",
        "seconds",
        "status",
        "cause",
    ]
    by_dataset = ranks.assign(order=pd.factorize(ranks["dataset"])[0])
    unavailable = runs.loc[runs["status"] == "unavailable", ["algorithm", "cause"]]
    return {
        "algorithms": _best_first(averages(ranks, ["algorithm", "category"])),
        "categories": _best_first(averages(ranks, ["category"])),
        "datasets": averages(ranks, ["dataset"]).drop(columns="average rank"),
        "ranks": by_dataset.sort_values(["order", "rank"], kind="stable")[shown],
        "unavailable": unavailable.drop_duplicates(),
    }


def _best_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("average rank", kind="stable")
