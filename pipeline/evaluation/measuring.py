"""Measure a recipe on a split: choose on the part before each test period, and fit on its eve."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import torch

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.preparing.split import Split
from pipeline.evaluation.evidence import Ranks
from pipeline.models import MODELS
from pipeline.models.common.base import BlendedModel, DirectModel
from pipeline.saved.recommender import Recommender
from pipeline.training.fitting import Fitted, fit, fit_each
from pipeline.training.recipe import Recipe
from pipeline.training.vectors import Vectors
from pipeline.training.workshop import Workshop


class Measured(NamedTuple):
    window: int
    """Counted from 1."""
    chosen: Fitted
    """On the validation rows."""
    tested: Fitted
    """What gives the lists for the test. It is `chosen` itself unless the split catches up."""


def measure(
    split: Split,
    recipe: Recipe,
    seeds: Sequence[int],
    vectors: Mapping[str, Vectors],
    workshop: Workshop,
) -> Iterator[Measured]:
    """For each window, and in it for each seed."""
    for window in range(1, split.windows + 1):
        own = workshop._replace(identity=workshop.identity and f"{workshop.identity} {window}")
        validation = split.held_out(window)
        for chosen in fit_each(split.before(window), recipe, seeds, vectors, validation, own):
            tested = chosen
            if split.catches_up:
                tested = fit(split.before(window + 1), chosen.recipe, vectors, workshop=own)
            yield Measured(window, chosen, tested)


def for_test(model: Recommender, recipe: Recipe, users: pd.Index) -> Recommender:
    """With a list for each of these users. Those whom it does not know get a new visitor's."""
    everyone = model.catalogue.joined(Catalogue(users, model.catalogue.items))
    # A user whom the filters removed must not get their rows back by being named.
    greeted = replace(model, catalogue=everyone, log=model.events)
    if recipe.only_unseen_items:
        return replace(greeted, unlisted=torch.tensor(model.seen.sum(0) > 0))
    return greeted


def smaller_sets(recipe: Recipe) -> list[tuple[str, ...]]:
    """Of modalities, for a model that is cheap to fit: all but one, one alone, and none."""
    kind = MODELS.load(recipe.model)
    if not issubclass(kind, DirectModel | BlendedModel):
        return []
    every = tuple(recipe.encodings)
    sets = [tuple(m for m in every if m != absent) for absent in every]
    sets += [(m,) for m in every]
    sets.append(())
    least = 1 if kind.needs_content else 0
    return [x for x in dict.fromkeys(sets) if least <= len(x) < len(every)]


def validation_ranks(name: str, fits: Sequence[Fitted]) -> Ranks:
    """From one fit for each seed."""
    job = fits[0].job
    catalogue = fits[0].material.catalogue
    own = Catalogue(catalogue.users[job.validation.held_out.users], catalogue.items)
    found = (job.validation.lists(x.result.judged or x.result.scorer) for x in fits)
    lists = [own.to_frame(x.items, x.scores) for x in found]
    rows = fits[0].validation
    assert rows is not None
    seeded = [name] if job.kind.uses_seed else []
    return Ranks.of(rows[rows["user_id"].isin(own.users)], {name: lists}, seeded)
