"""Encode, split, fit and score from tables in memory, without DVC.

Tables come from pandas, polars or Arrow. `params` is a project's params.yaml, as a path or a
mapping, and further keywords are sections of that file, such as `training` or `device`.
"""

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

import pandas as pd
import torch

from pipeline.datasets.options import SourceOptions, SplitOptions
from pipeline.datasets.preparing import tally
from pipeline.datasets.preparing.describing import modality_inputs, require_columns
from pipeline.datasets.preparing.shape import measure
from pipeline.datasets.preparing.split import Split
from pipeline.datasets.preparing.splitting import VALIDATION
from pipeline.datasets.reading.frames import read_frames, read_interactions, read_items
from pipeline.datasets.repeats import is_repeat
from pipeline.datasets.shop import Shop
from pipeline.evaluation.options import UserMetrics
from pipeline.evaluation.scoring import ranks_of
from pipeline.evaluation.significance import difference
from pipeline.extractors import EXTRACTORS
from pipeline.extractors.catalogue import BUILT_IN, WITHOUT_ENCODER
from pipeline.extractors.encoding import Encoding
from pipeline.extractors.given import given_vectors
from pipeline.extractors.precomputed import checked
from pipeline.kernels.backend import own_random_state
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.models.common.base import Model
from pipeline.project.config import PARAMS, Params, merged, require_modality_name
from pipeline.project.decisions import applied, decide_languages, decide_rows, measured_filters
from pipeline.project.overrides import (
    ParamsSource,
    encoding_params,
    fitting_params,
    splitting_params,
)
from pipeline.project.recipes import encoding_of, fixes_items, recipe_of
from pipeline.saved.provenance import encoder_of, sign
from pipeline.saved.reading import remembered
from pipeline.saved.recommender import Recommender
from pipeline.settings.modalities import BUILT_IN_MODALITIES, MAIN_COLUMNS
from pipeline.training import fitting
from pipeline.training.vectors import Vectors
from pipeline.training.workshop import Workshop

log = logging.getLogger(__name__)

__all__ = ["Recommender", "UserError", "compare", "encode", "evaluate", "fit", "load", "split"]

load = Recommender.load
# A model does not know the guests, so their test rows are counted among those that it cannot score.
_EVERY_USER = SourceOptions(guests=[])


def __dir__() -> list[str]:
    return __all__


def encode(
    items: Any,
    modality: str,
    *name: str,
    extractor: str | Mapping[str, Any] | None = None,
    params: ParamsSource = None,
    **sections: Any,
) -> pd.DataFrame:
    """One vector for each item that has input in this modality, indexed by `item_id`.

    The extractor is the third argument, or else the one that params.yaml chooses. Without
    `params`, the working directory's params.yaml is read for what is not built in.
    """
    choice = {modality: extractor} if isinstance(extractor, str) else dict(extractor or {})
    if name:
        choice[modality] = name[0]
    known = [*BUILT_IN, *WITHOUT_ENCODER, *EXTRACTORS.entries(), *sections.get("extractors", ())]
    is_declared = modality in (*BUILT_IN_MODALITIES, *sections.get("modalities", ()))
    if params is None and PARAMS.exists() and not (is_declared and choice.get(modality) in known):
        params = PARAMS
    settings = encoding_params(params, sections | {"extractor": choice}, modality)
    if len(field := settings.field(modality)) > 1:
        raise UserError(f"api.encode runs one encoder. Name one of {', '.join(field)}.")
    table = read_items(items, settings.dataset)
    for decision in decide_languages(settings, table):
        log.info("{key}: {value}. {reason}".format(**decision.as_record()))
        settings = applied(settings, [decision])
    encoding = encoding_of(settings, modality)
    request = encoding.request
    if request.has_encoder and modality not in MAIN_COLUMNS:
        require_columns(table, encoding.modality.columns, modality)
    inputs = modality_inputs(modality, encoding.modality, table, str(Path.cwd()), encoding.text)
    if request.name == "none" or (request.has_encoder and inputs.empty):
        raise UserError(f"There is no {modality} input that extractor {request.name} could encode.")
    ids = pd.Index(table["item_id"])
    workshop = Workshop(cluster=settings.cluster, download=settings.download)
    with own_random_state(0, torch.device("cpu")):
        vectors = Vectors.encoded(
            encoding, ids, inputs, ids, workshop, may_lack=False, must_read=True
        )
    for item, location, cause in vectors.failures:
        warnings.warn(f"Item {item}, {location}: {cause}", stacklevel=2)
    if vectors.encoder:
        sign(vectors.table, vectors.encoder)
    return vectors.table


def split(
    interactions: Any,
    method: str = "paper",
    *,
    keep_repeats: bool | None = None,
    dataset: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, pd.DataFrame]:
    """`train`, `validation` and `test`. `options` are keys of the `split` section.

    Only a user's first row with an item stays, unless `keep_repeats` is true. `dataset` takes the
    keys that it takes in `fit`.
    """
    chosen = SplitOptions.parse({"method": method, **options}, "split")
    _require_used(chosen, options)
    keys = dict(dataset or {})
    if keep_repeats is not None:
        keys["keep_repeats"] = keep_repeats
    sections = {"dataset": keys, "split": {"method": method}}
    given = splitting_params(sections).dataset
    shop = read_frames(interactions, options=given)
    if "keep_repeats" not in keys and (repeats := int(is_repeat(shop.customers).sum())):
        warnings.warn(
            f"{repeats:,} rows repeat a user's item, and were left out. To keep them, pass "
            "keep_repeats=True and split by time.",
            stacklevel=2,
        )
    return Split.of(shop, given, chosen).tables()


def fit(
    interactions: Any,
    model: str | type[Model] = "blend",
    *,
    items: Any = None,
    features: Mapping[str, Any] | None = None,
    visual: Any = None,
    textual: Any = None,
    validation: Any = None,
    settings: Mapping[str, Any] | None = None,
    refit: bool = True,
    params: ParamsSource = None,
    **sections: Any,
) -> Recommender:
    """Make every choice on validation rows, then (with `refit`) fit again on all rows.

    Without `validation` or a `split.method`, it decides from the rows as `protocol: auto` does.
    Rows from `split.test_from` on are left out. `features` holds the items' vectors by modality;
    other items get their mean. `items` is all that is on sale, whether or not anyone has taken it.
    """
    name = MODELS.name_of(model)
    tables = _by_modality(features, visual=visual, textual=textual)
    sections = merged(sections, {"model_settings": {name: dict(settings or {})}})
    given = fitting_params(params, sections, tables, has_validation=validation is not None)
    shop = read_frames(interactions, items, given.dataset)
    if validation is not None:
        shop = shop.with_validation(
            read_interactions(validation, "validation", given.dataset, items)
        )
    if given.protocol == "auto":
        given = _decided(given, shop, has_vectors=bool(tables))
    _require_used(given.split, sections.get("split") or {})

    vectors = {m: _given_vectors(table, shop, m) for m, table in tables.items()}
    encodings = {
        m: x.encoder.encoding if x.encoder else Encoding.given(m) for m, x in vectors.items()
    }
    reading = remembered(given.dataset, shop.account)
    recipe = recipe_of(given, name).model_copy(update={"encodings": encodings, "reading": reading})
    workshop = Workshop(cluster=given.cluster, download=given.download)
    # Rows that the caller holds out say nothing of which items there are.
    is_benchmark = validation is None and fixes_items(given)
    parts = Split.of(shop, recipe.filters, _without_test(given.split), is_benchmark)
    chosen = fitting.fit(
        parts.before(VALIDATION), recipe, vectors, parts.held_out(VALIDATION), workshop
    )
    if refit:
        chosen = fitting.fit(
            _before_test(shop, given.split), chosen.recipe, vectors, None, workshop
        )
    for note in tally.notes(shop, chosen.material.kept):
        log.log(logging.WARNING if note.startswith("Warning") else logging.INFO, note)
    return chosen.model


@overload
def evaluate(
    model: Recommender, test: Any, metrics: Sequence[str] = ..., per_user: Literal[False] = ...
) -> dict[str, float]: ...
@overload
def evaluate(
    model: Recommender, test: Any, metrics: Sequence[str] = ..., *, per_user: Literal[True]
) -> pd.DataFrame: ...
def evaluate(
    model: Recommender,
    test: Any,
    metrics: Sequence[str] = ("recall@20", "ndcg@20", "hr@20"),
    per_user: bool = False,
) -> dict[str, float] | pd.DataFrame:
    """In percent: means over the model's users who have a test row, or a row for each."""
    keys = UserMetrics.parse({"metrics": list(metrics)}).metrics
    ranks = ranks_of({"model": [model]}, read_interactions(test, "test", _EVERY_USER), keys)
    scores = ranks.per_user("model", keys)
    return scores if per_user else {key: float(scores[key].mean()) for key in keys}


def compare(
    a: Recommender | Sequence[Recommender],
    b: Recommender | Sequence[Recommender],
    test: Any,
    metric: str = "ndcg@20",
) -> dict[str, Any]:
    """b minus a: `difference`, `low`, `high`, `verdict` and `detectable`.

    For a model that depends on its seed, give a list with one fit for each of several seeds.
    """
    keys = UserMetrics.parse({"metrics": [metric]}).metrics
    sides = {
        side: list(x) if isinstance(x, Sequence) else [x] for side, x in {"a": a, "b": b}.items()
    }
    if not all(own and all(isinstance(x, Recommender) for x in own) for own in sides.values()):
        raise UserError("api.compare takes fitted models, or lists of them with one for each seed.")
    ranks = ranks_of(sides, read_interactions(test, "test", _EVERY_USER), keys)
    return difference(ranks.scores("a", metric), ranks.scores("b", metric)).finding


def _by_modality(features: Mapping[str, Any] | None, **named: Any) -> dict[str, Any]:
    """The built-in modalities come first, as in the pipeline."""
    if features is None:
        features = {}
    if not isinstance(features, Mapping):
        raise UserError('features must name each modality, as in {"audio": vectors}.')
    for modality in features:
        require_modality_name(modality)
        if named.get(modality) is not None:
            raise UserError(f"{modality} is given twice: by itself, and in features. Keep one.")
    tables = dict.fromkeys(BUILT_IN_MODALITIES) | named | dict(features)
    return {modality: table for modality, table in tables.items() if table is not None}


def _decided(params: Params, shop: Shop, has_vectors: bool) -> Params:
    split = _without_test(params.split)
    shape = measure(shop, measured_filters(params), split, params.every_modality)
    decisions = decide_rows(params, shape, has_vectors)
    for decision in decisions:
        log.info("{key}: {value}. {reason}".format(**decision.as_record()))
    return applied(params, decisions)


def _without_test(split: SplitOptions) -> SplitOptions:
    return split.model_copy(update={"test_share": 0})


def _before_test(shop: Shop, split: SplitOptions) -> Shop:
    if split.test_from:
        return shop.as_of(split.test_from.timestamp())
    if split.method == "given":
        return replace(shop, events=shop.events[shop.events["split"] != "test"])
    return shop


def _given_vectors(table: Any, shop: Shop, modality: str) -> Vectors:
    chunks = checked(given_vectors(table, shop.item_order(), modality), shop.items, modality)
    frames = [pd.DataFrame(x, pd.Index(ids, dtype="str")) for ids, x in chunks]
    if not frames:
        raise UserError(
            f"{modality} must have one row for each item, in an item_id column or indexed by "
            f"ids like {shop.items[0]!r}."
        )
    return Vectors(pd.concat(frames), encoder_of(table))


def _require_used(split: SplitOptions, given: Mapping[str, Any]) -> None:
    shares = [key for key in given if key.endswith("_share")]
    if shares and split.method not in ("temporal", "cold_items"):
        raise UserError(f"The {split.method} split has no use for {shares[0]}. Leave it out.")
