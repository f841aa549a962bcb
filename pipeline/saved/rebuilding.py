"""A model's catalogue, scorer and popular items, made anew from the scorer as it was fitted."""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import HALF_LIFE, Events
from pipeline.datasets.moments import has_few_undated
from pipeline.models.common.newcomers import WithCompanions, WithNewItems
from pipeline.models.common.scorers import Scorer
from pipeline.saved.shelf import no_ids
from pipeline.saved.state import AsFitted, ModelState

Model = TypeVar("Model", bound=ModelState)


def rebuilt(
    model: Model, before: ModelState, added: pd.Index, erased: pd.Index | None = None
) -> Model:
    """`model` has the new log and content. Its catalogue, scorer and popular items follow."""
    had_rows = before.log.named.users
    gone = had_rows.difference(model.log.catalogue.users) if model.log is not before.log else None
    gone = no_ids().append([x for x in (gone, erased) if x is not None])
    fitted = _erasing(before.as_fitted or _as_fitted(before), gone, before)
    count = fitted.history.shape[1]
    newer = _newer_items(model, before.catalogue.items[count:].union(added))
    items = before.catalogue.items[:count].append(list(newer))
    buyers = model.log.among(Catalogue(model.log.catalogue.users, items)).named.users
    later = buyers.difference(model.left_out.users).difference(fitted.users).sort_values()
    catalogue = Catalogue(fitted.users.append(later), items)
    model = replace(
        model,
        catalogue=catalogue,
        as_fitted=fitted,
        left_out=model.left_out.without(catalogue),
        set_aside=before.set_aside and before.set_aside.among(catalogue),
    )
    return replace(
        model,
        scorer=_scorer(model, fitted, newer),
        popular=_popular(model, before, fitted),
        unlisted=None if before.unlisted is None else _padded(before.unlisted[:count], len(items)),
    )


class _Newer(NamedTuple):
    """The items that came after the fit, by what scores them, in the catalogue's order."""

    with_both: pd.Index
    with_rows: pd.Index
    with_content: pd.Index


def _newer_items(model: ModelState, ids: pd.Index) -> _Newer:
    ids = ids.sort_values()
    has_rows = ids.isin(model.log.catalogue.items)
    has_content = ids.isin(model.content.index if model.content else [])
    return _Newer(
        with_both=ids[has_rows & has_content],
        with_rows=ids[has_rows & ~has_content],
        with_content=ids[~has_rows & has_content],
    )


def _as_fitted(model: ModelState) -> AsFitted:
    """A file of version 1 may have been given new items already."""
    scorer = model.scorer
    history = model.history
    if isinstance(scorer, WithNewItems):
        history = scorer.among_known(history)
        scorer = scorer.base
    users = model.catalogue.users
    popular = model.popularity[: history.shape[1]]
    return AsFitted(scorer, history, users, np.arange(len(users)), popular)


def _erasing(fitted: AsFitted, users: pd.Index, model: ModelState) -> AsFitted:
    is_kept = ~fitted.users.isin(users)
    if is_kept.all():
        return fitted
    rows = fitted.rows[is_kept]
    has_place = np.isin(np.arange(fitted.history.shape[0]), rows)
    entries = fitted.history.tocoo()
    stays = has_place[entries.row]
    places = entries.row[stays], entries.col[stays]
    history = sparse.csr_array((entries.data[stays], places), entries.shape)
    scorer = fitted.scorer.updated(history, history).following(Events.of_matrix(history))
    return AsFitted(scorer, history, fitted.users[is_kept], rows, fitted.popular)


def _scorer(model: ModelState, fitted: AsFitted, newer: _Newer) -> Scorer:
    items = model.catalogue.items
    rows = model.scorer_rows
    shape = max(fitted.history.shape[0], rows.max(initial=0) + 1), len(items)
    table = model.events.table.assign(user=rows[model.events["user"].to_numpy()])
    events = Events(table, Catalogue.of_shape(*shape), model.events.guests)
    is_taken = np.bincount(fitted.history.indices, minlength=len(items)) > 0

    def by_content(base: Scorer, start: int, end: int) -> Scorer:
        if not model.content or start == end:
            return base
        ridge = model.content.ridge(items[:end])
        return WithNewItems.of(base, ridge, torch.tensor(is_taken[:start]))

    count = fitted.history.shape[1]
    both, sold, _ = count + np.cumsum([*map(len, newer)])

    def with_sold_items(base: Scorer) -> Scorer:
        base = by_content(base, count, both)
        if both == sold:
            return base
        return WithCompanions.of(base, events.ones[:, :both], events.ones[:, both:sold])

    scorer = by_content(fitted.scorer.grown(with_sold_items), sold, len(items))
    history = fitted.history.copy()
    history.resize(shape)
    return scorer.updated(history, scorer.view(events)).following(events)


def _popular(model: ModelState, before: ModelState, fitted: AsFitted) -> torch.Tensor:
    events = model.events
    items = model.catalogue.items
    if model.log is before.log and len(events) == len(before.events):
        scores = pd.Series(before.popularity.numpy(), before.catalogue.items)
        return torch.tensor(scores.reindex(items, fill_value=0).to_numpy())
    if "timestamp" not in events or has_few_undated(events["timestamp"].isna().sum(), len(events)):
        return torch.tensor(events.faded_counts)
    # Rows of version 1 that no export has dated yet count as they did in that file.
    dated = events.where(events["timestamp"].notna())
    fading = 0.5 ** (len(dated) / len(events) / HALF_LIFE)
    counts = np.bincount(dated["item"], minlength=len(items))
    return fading * _padded(fitted.popular, len(items)) + torch.tensor(counts, dtype=torch.float32)


def _padded(by_item: torch.Tensor, items: int) -> torch.Tensor:
    return torch.nn.functional.pad(by_item, (0, items - len(by_item)))
