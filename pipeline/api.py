"""Fit and use recommenders from DataFrames, without DVC."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.config import parse_params
from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.columns import INTERACTIONS, ITEMS, Layout
from pipeline.datasets.describing import describe_items
from pipeline.datasets.local import interactions_from, items_from
from pipeline.datasets.options import SplitOptions
from pipeline.datasets.pictures import PictureCollector
from pipeline.datasets.splitting import split
from pipeline.datasets.tables import with_roles
from pipeline.errors import UserError
from pipeline.evaluation.metrics import HeldOut
from pipeline.evaluation.options import UserMetrics
from pipeline.extractors.catalogue import Modality
from pipeline.extractors.extraction import Extraction
from pipeline.kernels.backend import choose_device
from pipeline.models import model_class
from pipeline.serving.recommender import Recommender
from pipeline.training.content import build_content
from pipeline.training.fitting import build_job, fit_model, refit_model

__all__ = ["Recommender", "UserError", "encode", "evaluate", "fit", "load"]

load = Recommender.load


def encode(items: pd.DataFrame, modality: Modality, extractor: str, **params: Any) -> pd.DataFrame:
    """One vector for each item that has a picture or a text, indexed by `item_id`.

    Further keywords are sections of params.yaml, such as `extractors` or `device`.
    """
    settings = parse_params({**params, "extractor": {modality: extractor}})
    table = describe_items(_items(items), settings.dataset.text_fields, settings.dataset.strip_html)
    table = table[table["image" if modality == "visual" else "text"] != ""]
    request, pictures = settings.request(modality), PictureCollector(table, settings.download)
    if table.empty or request.spec is None:
        raise UserError(f"There is no {modality} input that extractor {extractor} could encode.")
    texts = zip(table["item_id"], map(str.encode, table["text"]), strict=True)
    chunks = list(Extraction(request).run(pictures if modality == "visual" else texts, len(table)))
    for failure in pictures.failures:
        warnings.warn(f"Item {failure.item_id}, {failure.image}: {failure.cause}", stacklevel=2)
    ids = pd.Index([item for ids, _ in chunks for item in ids], name="item_id")
    return pd.DataFrame(np.concatenate([vectors for _, vectors in chunks]), ids)


def fit(
    interactions: pd.DataFrame,
    model: str = "blend",
    *,
    items: pd.DataFrame | None = None,
    visual: pd.DataFrame | None = None,
    textual: pd.DataFrame | None = None,
    validation: pd.DataFrame | None = None,
    settings: Mapping[str, Any] | None = None,
    refit: bool = True,
    **params: Any,
) -> Recommender:
    """Make every choice on validation rows, then (with `refit`) fit again on all rows.

    Without `validation`, some of each user's rows are set aside. `items` supplies titles.
    `visual` and `textual` hold a vector per item, indexed by id; other items get their mean.
    Further keywords are sections of params.yaml, such as `training`, `tuning` or `seed`.
    """
    kind = model_class(model)
    given = parse_params({**params, "model_settings": {model: dict(settings or {})}})
    train = _interactions(interactions, "interactions")
    if validation is None:
        parts = split(train, SplitOptions(method="mmrec", seed=given.split.seed))
        train, held_out = pd.concat([parts["train"], parts["test"]]), parts["validation"]
    else:
        held_out = _interactions(validation, "validation")
    rows = pd.concat([train, held_out]).drop_duplicates(["user_id", "item_id"])
    catalogue = Catalogue.of(rows)
    tables = {"visual": visual, "textual": textual}
    matrices = {m: _aligned(x, catalogue.items, m) for m, x in tables.items() if x is not None}
    device = choose_device(given.device)
    content = build_content(matrices, given.content, device)

    job = build_job(kind, catalogue, train, held_out, content, device, given.training)
    space = given.tuning.spaces.get(model)
    fitted = fit_model(job, given.model_settings[model], given.seed, given.tuning, space)
    if refit:
        job = build_job(kind, catalogue, rows, held_out, content, device, given.training)
        fitted = refit_model(job, fitted.config.model_dump(), fitted.best_epoch, given.seed)
    seen = catalogue.matrix(rows if given.evaluation.mask_validation or refit else train)
    chosen = fitted.config.model_dump(mode="json")
    result = Recommender(
        model, chosen, fitted.best_epoch, fitted.scorer, catalogue, job.data.history, seen
    )
    if items is None:
        return result
    described = describe_items(_items(items), None)
    return replace(result, titles=dict(zip(described["item_id"], described["title"], strict=True)))


def evaluate(
    model: Recommender,
    test: pd.DataFrame,
    metrics: Sequence[str] = ("recall@20", "ndcg@20", "hr@20"),
) -> dict[str, float]:
    """In percent, over the model's users who have a test row."""
    keys = UserMetrics.parse({"metrics": list(metrics)}).metrics
    held_out = HeldOut(model.catalogue.held_out(_interactions(test, "test")))
    if not len(users := held_out.users):
        raise UserError("The model knows none of the test rows' users.")
    length = max(int(key.split("@")[1]) for key in keys)
    lists = model.rank(users, length)
    return {key: held_out.mean(lists.items, key) for key in keys}


def _cells(frame: pd.DataFrame, layout: Layout, name: str) -> pd.DataFrame:
    """As if read from a file. Whole floats lose their ".0", so ids match across tables."""
    text = frame.reset_index(drop=True).convert_dtypes().astype("str").fillna("")
    return with_roles(text, layout, {}, name)


def _interactions(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    rows = interactions_from(_cells(frame, INTERACTIONS, name), name, None)
    return rows.drop_duplicates(["user_id", "item_id"])


def _items(frame: pd.DataFrame) -> pd.DataFrame:
    return items_from(_cells(frame, ITEMS, "items"), "items", Path.cwd())


def _aligned(vectors: pd.DataFrame, ids: pd.Index, modality: str) -> np.ndarray:
    vectors = vectors.set_axis(vectors.index.astype("str")).astype(np.float32)
    if not vectors.index.is_unique or not vectors.index.isin(ids).any():
        raise UserError(
            f"{modality} must have one row for each item, indexed by ids like {ids[0]!r}."
        )
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise UserError(f"{modality}: item {finite.idxmin()!r} has a value that is not finite.")
    return np.array(vectors.reindex(ids).fillna(vectors.mean()), np.float32, order="C")
