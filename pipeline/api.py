"""Encode, split, fit and score from tables in memory, without DVC.

Tables come from pandas, polars or Arrow. `params` is a project's params.yaml, as a path or a
mapping, and further keywords are sections of that file, such as `training` or `device`.
"""

import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

import pandas as pd
import torch

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.options import SourceOptions, SplitOptions
from pipeline.datasets.preparing import splitting
from pipeline.datasets.preparing.describing import modality_inputs, require_columns
from pipeline.datasets.preparing.filtering import prepare
from pipeline.datasets.preparing.shape import measure
from pipeline.datasets.raw import RawData
from pipeline.datasets.reading.frames import read_frames, read_interactions, read_items
from pipeline.datasets.sieve import goal_rows, is_repeat
from pipeline.evaluation.options import UserMetrics
from pipeline.evaluation.scoring import ranks_of
from pipeline.evaluation.significance import difference
from pipeline.extractors import EXTRACTORS
from pipeline.extractors.catalogue import BUILT_IN, WITHOUT_ENCODER
from pipeline.extractors.features import Features
from pipeline.extractors.given import given_vectors
from pipeline.extractors.imputation import imputed_matrix
from pipeline.extractors.precomputed import checked
from pipeline.kernels.backend import own_random_state
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.project.config import PARAMS, Params, merged, require_modality_name
from pipeline.project.decisions import applied, decide_split, measured_filters
from pipeline.project.overrides import DATES, ENCODING, FITTING, ParamsSource, call_params, is_whole
from pipeline.saved.encoders import Encoder
from pipeline.saved.provenance import encoder_of, sign
from pipeline.saved.reading import remembered
from pipeline.saved.recommender import Recommender
from pipeline.settings.modalities import BUILT_IN_MODALITIES, MAIN_COLUMNS
from pipeline.training.experiment import Experiment, ModelChoice, Shop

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
    whole = sections | {"extractor": extractor}
    if isinstance(extractor, Mapping) and is_whole(whole):
        params = whole
        sections = {}
        extractor = None
    choice = {modality: extractor} if isinstance(extractor, str) else dict(extractor or {})
    if name:
        choice[modality] = name[0]
    known = [*BUILT_IN, *WITHOUT_ENCODER, *EXTRACTORS.entries(), *sections.get("extractors", ())]
    is_declared = modality in (*BUILT_IN_MODALITIES, *sections.get("modalities", ()))
    if params is None and PARAMS.exists() and not (is_declared and choice.get(modality) in known):
        params = PARAMS
    honoured = [f"extractor.{modality}", f"extractor.{modality}_file", *ENCODING]
    settings = call_params("encode", params, sections | {"extractor": choice}, honoured, {})[0]
    if len(field := settings.field(modality)) > 1:
        raise UserError(f"api.encode runs one encoder. Name one of {', '.join(field)}.")
    request = settings.request(modality)
    declared = settings.every_modality[modality]
    table = read_items(items, settings.dataset)
    if request.has_encoder and modality not in MAIN_COLUMNS:
        require_columns(table, declared.columns, modality)
    inputs = modality_inputs(modality, declared, table, str(Path.cwd()), settings.dataset)
    if request.name == "none" or (request.has_encoder and inputs.empty):
        raise UserError(f"There is no {modality} input that extractor {request.name} could encode.")
    ids = pd.Index(table["item_id"])
    features = Features(request, ids, inputs, ids, False, settings.download, settings.cluster)
    with own_random_state(0, torch.device("cpu")):
        frame = features.frame()
    for item, location, cause in features.failures:
        warnings.warn(f"Item {item}, {location}: {cause}", stacklevel=2)
    revision = features.record.get("revision", "")
    if encoder := Encoder.of(request, revision, declared, settings.dataset, inputs):
        sign(frame, encoder)
    return frame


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
    given = call_params("split", None, sections, FITTING, _defaults([]))[0].dataset
    raw = read_frames(interactions, options=given)
    if "keep_repeats" not in keys and (repeats := int(is_repeat(raw.interactions).sum())):
        warnings.warn(
            f"{repeats:,} rows repeat a user's item, and were left out. To keep them, pass "
            "keep_repeats=True and split by time.",
            stacklevel=2,
        )
    whole = splitting.split(prepare(raw, given)[0].rows, chosen)
    return {name: x if name == "train" else goal_rows(x) for name, x in whole.items()}


def fit(
    interactions: Any,
    model: ModelChoice = "blend",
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

    Without `validation`, some rows are set aside, and rows from `split.test_from` on are left out.
    `protocol="auto"` chooses the split, and whether repeats count, from the rows. `features` holds
    the items' vectors by modality; other items get their mean. `items` supplies titles, and items
    that nobody has taken.
    """
    kind = MODELS.load(model)
    name = MODELS.name_of(model)
    tables = _by_modality(features, visual=visual, textual=textual)
    if is_whole(sections):
        params = sections
        sections = {}
    sections = merged(sections, {"model_settings": {name: dict(settings or {})}})
    defaults = _defaults(tables)
    honoured = list(FITTING)
    if validation is None:
        honoured += DATES
    else:
        defaults["split"] = {"method": "given"}
    given, named = call_params("fit", params, sections, honoured, defaults)
    if validation is None and given.protocol != "auto" and "method" not in named.get("split", {}):
        given = given.changed({"split.method": "mmrec"})
    raw = read_frames(interactions, items, given.dataset)
    if validation is not None:
        held_out = read_interactions(validation, "validation", given.dataset, items)
        labelled = [raw.interactions.assign(split="train"), held_out.assign(split="validation")]
        raw = replace(raw, interactions=pd.concat(labelled, ignore_index=True))
        if sections.get("split"):
            raise UserError("Give api.fit either validation rows or a split, and not both.")
    if given.protocol == "auto":
        given = _decided(given, raw)
    method = given.split if validation is None else SplitOptions(method="given")
    _require_used(method, sections.get("split") or {})
    keeps_all = "keep_untaken" in named.get("dataset", {})
    dataset = _dataset(raw, tables, given, method, kind.uses_content, keeps_all)
    options = given.fitting(name).model_copy(update={"catches_up": False})
    experiment = Experiment(dataset, options, given.content, given.cluster)
    shop = Shop(
        products=raw.items,
        encoders={m: encoder for m, table in tables.items() if (encoder := encoder_of(table))},
        reading=remembered(given.dataset, given.dataset, raw.account),
        tables=_without_test_rows(raw, method),
    )
    fitted = next(experiment.fit(model)).model
    return experiment.to_save(fitted, model, shop, "all" if refit else "training")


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


def _defaults(modalities: Iterable[str]) -> dict[str, Any]:
    """No filter applies unless the caller asks for it."""
    further = [name for name in modalities if name not in BUILT_IN_MODALITIES]
    filters = {"min_interactions": 0, "missing": "impute", "drop_nan_substrings": False}
    return {
        "dataset": filters | {"keep_untaken": True},
        "modalities": {name: {"kind": "text"} for name in further},
    }


def _decided(params: Params, raw: RawData) -> Params:
    """The split and the repeats. The other keys of `protocol: auto` are a fit's defaults anyway."""
    without_test = params.split.model_copy(update={"test_share": 0})
    shape = measure(raw, measured_filters(params), without_test, modalities={})
    decisions = decide_split(params, shape)
    for decision in decisions:
        log.info("{key}: {value}. {reason}".format(**decision.as_record()))
    return applied(params, decisions)


def _without_test_rows(raw: RawData, split: SplitOptions) -> RawData:
    rows = raw.interactions
    if split.method == "given":
        rows = rows[rows["split"] != "test"]
    if split.test_from:
        rows = rows[rows["timestamp"] < split.test_from.timestamp()]
    if len(rows) == len(raw.interactions):
        return raw
    return replace(raw, interactions=rows, guests=None)


def _require_used(split: SplitOptions, given: Mapping[str, Any]) -> None:
    shares = [key for key in given if key.endswith("_share")]
    if shares and split.method not in ("temporal", "cold_items"):
        raise UserError(f"The {split.method} split has no use for {shares[0]}. Leave it out.")


def _dataset(
    raw: RawData,
    tables: Mapping[str, Any],
    params: Params,
    method: SplitOptions,
    uses_content: bool,
    keeps_all: bool,
) -> Dataset:
    """Unless it `keeps_all`, an item that nobody has taken needs a vector that the model reads."""
    sieve, items = prepare(raw, params.dataset)
    for note in sieve.notes:
        log.log(logging.WARNING if note.startswith("Warning") else logging.INFO, note)
    parts = splitting.hold_out(sieve.rows, method)
    ids = items["item_id"]
    row_ids = pd.Index(raw.item_order()["item_id"])
    vectors = {m: list(given_vectors(table, row_ids, m)) for m, table in tables.items()}
    described = [item for chunks in vectors.values() for some, _ in chunks for item in some]
    untaken = ids[~ids.isin(sieve.rows["item_id"].unique())]
    if not keeps_all:
        untaken = untaken[untaken.isin(described if uses_content else [])]
    catalogue = Catalogue.of(pd.concat(parts.values()), untaken)
    features = {}
    for modality, chunks in vectors.items():
        if not (found := list(checked(chunks, catalogue.items, modality))):
            raise UserError(
                f"{modality} must have one row for each item, in an item_id column or indexed by "
                f"ids like {catalogue.items[0]!r}."
            )
        features[modality] = imputed_matrix(found, catalogue.items)
    return Dataset.of(parts, catalogue, features, raw.guests)
