"""Put events, features and validation rows into the form that a model is given."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from pipeline.datasets.events import Events
from pipeline.datasets.moments import are_later
from pipeline.kernels.backend import choose_device
from pipeline.models.common.base import Model
from pipeline.models.common.data import TrainingData
from pipeline.training.content import build_content
from pipeline.training.job import Job
from pipeline.training.recipe import Recipe
from pipeline.training.validation import Validation


def posed(
    kind: type[Model],
    recipe: Recipe,
    events: Events,
    features: Mapping[str, np.ndarray],
    off_sale: pd.Index,
    validation: pd.DataFrame | None,
    checkpoints: Path | None,
) -> Job:
    device = choose_device(recipe.device, for_training=True)
    catalogue = events.catalogue
    is_unlisted = catalogue.items.isin(off_sale)
    if validation is None:
        # No choice is left, and one row spares ranking for all.
        held_out = replace(events, table=events.table.tail(1)).rows()
    else:
        if recipe.only_unseen_items:
            is_unlisted |= ~catalogue.items.isin(validation["item_id"])
        held_out = _sampled(validation, catalogue.users, recipe.training.validation_users)
    data = TrainingData.of(
        events=events,
        content=build_content(features, recipe.content, device),
        device=device,
        unlisted=torch.tensor(is_unlisted) if is_unlisted.any() else None,
        repeats=recipe.filters.keep_repeats,
        foretells=validation is not None and are_later(held_out, events.rows()),
    )
    judge = Validation(data, catalogue.held_out(held_out), recipe.training.metric)
    folder = checkpoints / f"{len(events)} rows" if checkpoints else None
    return Job(kind, data, judge, recipe.training, checkpoints=folder)


def _sampled(rows: pd.DataFrame, known: pd.Index, most: int) -> pd.DataFrame:
    """The same users for every model, so that their scores can be paired."""
    users = rows["user_id"].drop_duplicates()
    if not 0 < most < len(users):
        return rows
    users = users[users.isin(known)].sort_values()
    return rows[rows["user_id"].isin(users.sample(min(most, len(users)), random_state=0))]
