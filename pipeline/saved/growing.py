"""Give a fitted model further items, users and rows."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.options import DownloadOptions
from pipeline.datasets.preparing.describing import describe_items
from pipeline.errors import UserError
from pipeline.extractors.given import given_vectors
from pipeline.extractors.precomputed import checked
from pipeline.models.common.data import HALF_LIFE, in_order
from pipeline.models.common.scorers import ones_like
from pipeline.saved.content import ItemContent, Vectors
from pipeline.saved.filters import details_of
from pipeline.models.common.newcomers import WithNewItems

if TYPE_CHECKING:
    from pipeline.saved.recommender import Recommender

log = logging.getLogger(__name__)


def with_users(model: "Recommender", users: pd.Index) -> "Recommender":
    """Those of them that it does not know join without a history."""
    known = model.catalogue.users
    return _with_catalogue(
        model, Catalogue(known.append(users.difference(known)), model.catalogue.items)
    )


def with_details(
    model: "Recommender", items: pd.DataFrame, strip_html: bool = True
) -> "Recommender":
    """These items' titles and columns, in place of what it had of them."""
    items = items[items["item_id"].isin(model.catalogue.items)]
    titles, ids = dict(model.titles), set(items["item_id"])
    if "title" in items:
        titles |= (
            describe_items(items, ["title"], strip_html).set_index("item_id")["title"].to_dict()
        )
    details = dict(model.details)
    for name, cells in details_of(items).items():
        details[name] = {k: x for k, x in details.get(name, {}).items() if k not in ids} | cells
    return replace(model, titles=titles, details=details)


def new_vectors(
    model: "Recommender",
    items: pd.DataFrame,
    folder: str | None,
    features: Mapping[str, Any],
    download: DownloadOptions,
) -> Vectors:
    """Of the items that the model lacks: as given, or else from its own encoders."""
    content, found = require_content(model), {}
    if unknown := features.keys() - content.maps.keys():
        raise UserError(
            f"{model.name} has no modality {min(unknown)}. Valid: {', '.join(content.maps)}"
        )
    new = items[~items["item_id"].isin(model.catalogue.items)]
    for modality in content.maps:
        if modality in features:
            chunks = list(given_vectors(features[modality], pd.Index(items["item_id"]), modality))
            named = pd.Index([item for ids, _ in chunks for item in ids], dtype="str")
            chunks = list(checked(chunks, named.difference(model.catalogue.items), modality))
        elif modality in content.encoders and len(new):
            chunks = content.encoders[modality].encode(new, folder, download)
        else:
            chunks = []
        if chunks:
            ids = pd.Index([item for some, _ in chunks for item in some], dtype="str")
            found[modality] = ids, np.concatenate([x for _, x in chunks])
    return found


def require_content(model: "Recommender") -> ItemContent:
    if model.content is None:
        raise UserError(
            f"This {model.name} keeps no item features: it was fitted without any, or saved by an "
            "earlier release. Fit it again with features, or run: dvc repro && receval refit"
        )
    return model.content


def with_items(model: "Recommender", vectors: Vectors) -> "Recommender":
    if not vectors:
        return model
    ids = pd.Index(sorted({item for own, _ in vectors.values() for item in own}), dtype="str")
    content, items = (
        require_content(model).with_items(ids, vectors),
        model.catalogue.items.append(ids),
    )
    base = model.scorer.base if isinstance(model.scorer, WithNewItems) else model.scorer
    degrees = np.bincount(model.history.indices, minlength=model.fitted_items)[: model.fitted_items]
    scorer = WithNewItems.of(base, content, items, torch.tensor(degrees > 0))
    grown = _with_catalogue(model, Catalogue(model.catalogue.users, items))
    return replace(grown, scorer=scorer, content=content)


def with_rows(model: "Recommender", rows: pd.DataFrame) -> "Recommender":
    """They count as later than all that it knows. A pair that it has is passed over."""
    if len(unknown := pd.Index(rows["item_id"].unique()).difference(model.catalogue.items)):
        raise UserError(
            f"The rows name {len(unknown):,} items that {model.name} does not know, such as "
            f"{unknown[0]!r}. Give them to add_items first, or leave their rows out."
        )
    model = with_users(model, pd.Index(rows["user_id"].unique()))
    before, rows = model.history, model.catalogue.numbered(rows)
    if "timestamp" in rows:
        rows = rows.sort_values("timestamp", kind="stable", na_position="first")
    old = pd.DataFrame({"user": before.tocoo().row, "item": before.indices, "rating": before.data})
    pairs = [pd.MultiIndex.from_frame(x[["user", "item"]]) for x in (rows, old)]
    is_moved = model.repeats and model.scorer.reads_order
    rows = rows if is_moved else rows[~pairs[0].isin(pairs[1]) & ~pairs[0].duplicated()]
    if model.scorer.reads_order:
        both = pd.concat([old.sort_values("rating", ascending=False, kind="stable"), rows])
        after = in_order(both["user"].to_numpy(), both["item"].to_numpy(), before.shape)
    else:
        usual = before.data.mean() if before.nnz else 1
        stars = rows.get("rating", pd.Series(usual, rows.index)).fillna(usual)
        both = pd.concat([old, rows.assign(rating=stars)])
        after = sparse.csr_array(
            (both["rating"].to_numpy("f"), (both["user"], both["item"])), before.shape
        )
    counts = torch.tensor(np.bincount(rows["item"], minlength=before.shape[1])).float()
    fading = 0.5 ** (len(rows) / max(1, after.nnz) / HALF_LIFE) if "timestamp" in rows else 1
    return replace(
        model,
        scorer=model.scorer.updated(before, after),
        history=after,
        seen=model.seen if model.repeats else ones_like(ones_like(model.seen) + ones_like(after)),
        popular=fading * model.popularity + counts,
    )


def _with_catalogue(model: "Recommender", catalogue: Catalogue) -> "Recommender":
    shape = len(catalogue.users), len(catalogue.items)

    def grown(matrix: sparse.csr_array) -> sparse.csr_array:
        starts = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), "edge")
        return sparse.csr_array((matrix.data, matrix.indices, starts), shape)

    by_item = {
        name: torch.nn.functional.pad(x, (0, shape[1] - len(x)))
        for name in ("popular", "unlisted")
        if (x := getattr(model, name)) is not None
    }
    changes: dict[str, Any] = {
        "history": grown(model.history),
        "seen": grown(model.seen),
        **by_item,
    }
    return replace(model, catalogue=catalogue, **changes)
