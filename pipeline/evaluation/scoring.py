"""Fitted models on test rows that the caller brings."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from pipeline.datasets.events import Events
from pipeline.datasets.shop import customers_rows, successes
from pipeline.evaluation.evidence import Ranks
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.saved.recommender import Recommender


def ranks_of(
    sides: Mapping[str, Sequence[Recommender]], test: pd.DataFrame, metrics: Sequence[str]
) -> Ranks:
    """A side has one model for each seed. Only users whom every model knows are scored."""
    models = [*chain(*sides.values())]
    test = successes(customers_rows(test))
    if "rating" in test:
        test = test[~(test["rating"] < 0)]  # A dislike is no hit.
    for model in models:
        if model.repeats:
            _require_later(model, test)
    test = test.drop_duplicates(["user_id", "item_id"])
    rows = test[np.all([test["user_id"].isin(x.catalogue.users) for x in models], axis=0)]
    if rows.empty:
        raise UserError("The model knows none of the test rows' users.")
    for model in models:
        _require_unseen(model, rows)
    _warn_of_unknown(test, rows, models)
    users = rows["user_id"].unique()
    k = max(int(key.split("@")[1]) for key in metrics)
    lists = {side: [x.recommend(users, k) for x in own] for side, own in sides.items()}
    return Ranks.of(rows, lists, [side for side, own in sides.items() if _uses_seed(own[0])])


def _require_unseen(model: Recommender, rows: pd.DataFrame) -> None:
    if count := model.catalogue.matrix(rows).multiply(model.seen).nnz:
        raise UserError(
            f"{model.name} was fitted on {count:,} of the {len(rows):,} test rows, and never "
            "recommends those. Split the rows first, with api.split, and fit without the test rows."
        )


def _require_later(model: Recommender, test: pd.DataFrame) -> None:
    """Where repeats count, only its time tells a test row from one that was fitted."""
    own = model.events.goals.table
    rows = Events.of(test).among(model.catalogue).table
    if "timestamp" in own and "timestamp" in rows:
        count = len(rows.merge(own[["user", "item", "timestamp"]].drop_duplicates()))
    else:
        count = len(rows.merge(own[["user", "item"]].drop_duplicates()))
        if 0 < count < len(rows):
            warnings.warn(
                f"{count:,} test rows count as repeats. Without times, they cannot be told from "
                "the rows that were fitted.",
                stacklevel=4,
            )
            return
    if count:
        raise UserError(
            f"{model.name} was fitted on {count:,} of the {len(test):,} test rows. Split the rows "
            "first, with api.split and keep_repeats=True, and fit without the test rows. A repeat "
            "needs its own time."
        )


def _warn_of_unknown(test: pd.DataFrame, rows: pd.DataFrame, models: list[Recommender]) -> None:
    said = []
    if left := len(test) - len(rows):
        users = test["user_id"].nunique()
        said.append(
            f"{users - rows['user_id'].nunique():,} of {users:,} test users, with {left:,} of "
            f"{len(test):,} rows, are unknown to the model and were not scored."
        )
    if missed := max((~rows["item_id"].isin(x.catalogue.items)).sum() for x in models):
        said.append(f"{missed:,} test rows name items that it does not know, and count as missed.")
    if said:
        warnings.warn(" ".join(said), stacklevel=4)


def _uses_seed(model: Recommender) -> bool:
    """A saved file's name for its model must not be imported, so an unknown one may use it."""
    return not MODELS.is_named(model.name) or MODELS.load(model.name).uses_seed
