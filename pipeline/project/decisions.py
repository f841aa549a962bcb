"""The rules of `protocol: auto`: from the shape of a log to the keys that the user left null."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pipeline.datasets.options import FilterOptions, SplitOptions
from pipeline.extractors.languages import MOST_LOST, MULTILINGUAL, share_in_other_scripts
from pipeline.extractors.precision import quickest_precision
from pipeline.messages.errors import UserError
from pipeline.models import model_class
from pipeline.project.config import Params, parse_params
from pipeline.settings.modalities import MAIN_COLUMNS

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.datasets.preparing.shape import Period, Shape

# From this share of the rows on, repeats are a part of what a shop sells.
FREQUENT_REPEATS = 0.1
# Fewer users with a history cannot tell models apart. A small log needs half of a period's users.
FEWEST_RETURNING = 30
# The `paper` split trains on nothing of a user with under three rows. So many may be of that kind.
MOST_SHORT_USERS = 0.1
BASELINES_BY_TIME = ("trending", "buy_again")
TIMELESS = ("bprmf", "lightgcn", "vbpr", "freedom")


class Decision(NamedTuple):
    key: str
    value: str | int | bool | list[str]
    reason: str

    def as_record(self) -> dict[str, str]:
        """With the value as params.yaml spells it."""
        if isinstance(self.value, list):
            value = f"[{', '.join(self.value)}]"
        else:
            value = str(self.value).lower()
        return {"key": self.key, "value": value, "reason": self.reason}


@dataclass(frozen=True)
class Resolution:
    params: Params
    """With the decisions filled in, and without the skipped models."""
    decisions: Sequence[Decision] = ()
    skipped_models: Mapping[str, str] = field(default_factory=dict)
    """Each with the reason."""
    may_stop_early: bool = False

    @property
    def skipped_extractors(self) -> dict[str, str]:
        """By key, each with the reason."""
        of_extractors = [x for x in self.decisions if x.key.startswith("extractor.")]
        return {x.key: x.reason for x in of_extractors if x.value == "none"}


def measured_filters(params: Params) -> FilterOptions:
    """The user's filters. An open one lets everything pass, so that the shape can count it."""
    loosest = {
        "min_interactions": 0,
        "missing": "impute",
        "keep_untaken": True,
        "keep_repeats": True,
    }
    changes = {key: value for key, value in loosest.items() if params.is_open(f"dataset.{key}")}
    return params.dataset.part(FilterOptions).model_copy(update=changes)


def decide(written: Params, shape: "Shape") -> Resolution:
    has_file = any(getattr(written.extractor, f"{m}_file", None) for m in written.every_modality)
    decisions = [*decide_rows(written, shape, has_file), *_absent_modalities(written, shape)]
    decisions += _precision(applied(written, decisions))
    params = applied(written, decisions)
    needy = [] if params.used_modalities else models_needing_content(params)
    others = [name for name in params.models if name not in needy]
    if not needy or not others:  # If no model would be left, `check` refuses the run.
        return Resolution(params=params, decisions=decisions)
    reason = f"No modality is left, so the models that need one are skipped: {', '.join(needy)}."
    decisions.append(Decision("models", others, reason))
    return Resolution(
        params=applied(written, decisions),
        decisions=decisions,
        skipped_models=dict.fromkeys(needy, "It needs item features, and no modality is left."),
    )


def with_less_effort(resolution: Resolution, written: Params) -> Resolution:
    """Of the usual list, what could not change the answer. A list of the user's runs as it is."""
    params = resolution.params
    if written.models != parse_params({}).models:
        return resolution
    # For the demo and for public datasets, `auto` has become `default` by now.
    is_thrifty = params.protocol == "auto" and "seeds" not in written.model_fields_set
    is_thrifty &= params.tuning.method == "none" and params.split.windows == 1
    skipped = {}
    decisions = list(resolution.decisions)
    if not params.split.is_by_time:
        skipped = dict.fromkeys(BASELINES_BY_TIME, "It is a baseline for splits by time.")
    elif is_thrifty and any(x[:2] == ("dataset.keep_repeats", True) for x in decisions):
        idle = [x for x in params.models if x in TIMELESS and x not in written.model_settings]
        reason = (
            f"Customers often buy again, and {', '.join(idle)} know neither time nor repeats, so "
            "they are skipped. To run them, set seeds to 3."
        )
        skipped = dict.fromkeys(idle, reason)
        decisions = [x for x in decisions if x.key != "models"]
        decisions.append(Decision("models", [x for x in params.models if x not in idle], reason))
    return Resolution(
        params=params.changed({"models": [x for x in params.models if x not in skipped]}),
        decisions=decisions,
        skipped_models={**resolution.skipped_models, **skipped},
        may_stop_early=is_thrifty,
    )


def decide_rows(params: Params, shape: "Shape", has_vectors: bool) -> list[Decision]:
    """Which rows and items count, and how they are split. The method limits the repeats."""
    decisions = []
    if params.is_open("split.method"):
        decisions.append(_method(params, shape))
    if params.is_open("dataset.keep_repeats") and shape.repeats:
        decisions.append(_repeats(applied(params, decisions).split, shape))
    return decisions + [x for x in _filters(params, shape, has_vectors) if params.is_open(x.key)]


def decide_languages(params: Params, items: "pd.DataFrame") -> Iterator[Decision]:
    """Under any protocol, for each text whose encoder was left null."""
    from pipeline.datasets.preparing.describing import modality_inputs  # It imports pandas.

    for name in open_texts(params):
        texts = modality_inputs(name, params.every_modality[name], items, None, params.dataset)
        lost = share_in_other_scripts(params.request(name), texts["input"].tolist()) or 0
        if lost > MOST_LOST:
            reason = f"{lost:.0%} of the texts are in a script that {params.chosen(name)} lacks."
            yield Decision(f"extractor.{name}", MULTILINGUAL, reason)


def open_texts(params: Params) -> list[str]:
    texts = [name for name, modality in params.every_modality.items() if modality.kind == "text"]
    return [name for name in texts if params.is_open(f"extractor.{name}")]


def applied(params: Params, decisions: Sequence[Decision]) -> Params:
    return params.changed({decision.key: decision.value for decision in decisions})


def models_needing_content(params: Params) -> list[str]:
    kinds = {name: model_class(name) for name in params.models}
    return [name for name, kind in kinds.items() if kind.uses_content and kind.needs_content]


def _method(params: Params, shape: "Shape") -> Decision:
    if keys := params.split.temporal_keys:
        _require_times(f"split.{keys[0]}", shape)
        reason = f"The rows have times, and split.{keys[0]} asks for this split."
        return Decision("split.method", "temporal", reason)
    lacking = [part for part in ("train", "test") if shape.labelled.get(part) == 0]
    if shape.labelled and not lacking:
        sizes = ", ".join(f"{rows:,} {part}" for part, rows in shape.labelled.items())
        reason = f"The data has its own split: {sizes} rows."
        if not shape.labelled["validation"]:
            reason += " Some of the training rows serve for validation."
        return Decision("split.method", "given", reason)
    method, reason = _method_by_times(params, shape)
    if lacking:
        reason = f"The split column has no {lacking[0]} rows, so it is not used. {reason}"
    return Decision("split.method", method, reason)


def _method_by_times(params: Params, shape: "Shape") -> tuple[str, str]:
    must_keep_repeats = params.dataset.keep_repeats
    if must_keep_repeats:
        _require_times("dataset.keep_repeats", shape)
    if shape.untimed == shape.rows:
        return _random(shape, f"None of the {shape.rows:,} rows has a time")
    if not shape.is_dated:
        return _random(shape, f"{shape.untimed:,} of the {shape.rows:,} rows have no time")
    keeps_repeats = must_keep_repeats or _has_frequent_repeats(shape)
    periods = shape.periods if keeps_repeats else shape.periods_without_repeats
    if not (fault := _why_unfit(periods, shape)):
        last = periods[-1]
        return "temporal", (
            f"The rows have times, so the {last.rows:,} rows from {last.start} on are for "
            f"{last.name}. {last.returning:,} of their {last.users:,} users have earlier rows."
        )
    if must_keep_repeats or 2 * shape.ordered_users > shape.long_users:
        return "leave_one_out", f"{fault}, so each user's last rows are held out instead."
    at_once = shape.long_users - shape.ordered_users
    return _random(shape, f"{fault}, and {at_once:,} users have all their rows at one moment")


def _why_unfit(periods: Sequence["Period"], shape: "Shape") -> str:
    """For one cut in time for all users. Empty if nothing speaks against it."""
    for period in periods:
        if not period.users:
            return (
                f"A cut in time would leave no {period.name} rows (distinct times: "
                f"{shape.moments:,} in {shape.rows:,} rows)"
            )
    for period in periods:
        if period.returning < min(FEWEST_RETURNING, period.users / 2):
            return (
                f"After a cut in time, only {period.returning:,} of the {period.users:,} "
                f"{period.name} users would have an earlier row"
            )
    return ""


def _random(shape: "Shape", cause: str) -> tuple[str, str]:
    reason = f"{cause}, so each user's rows are split at random."
    short = shape.users - shape.long_users
    if short <= MOST_SHORT_USERS * shape.users:
        return "paper", reason
    return "mmrec", (
        f"{reason} {short:,} of the {shape.users:,} users have under three rows, and this split "
        "keeps one of each user's for training."
    )


def _require_times(key: str, shape: "Shape") -> None:
    if not shape.is_dated:
        raise UserError(
            f"{key} needs a split by time, but {shape.untimed:,} of the {shape.rows:,} rows have "
            f"no time. Name their column in dataset.columns, as in {{timestamp: Day}}, give every "
            f"row a time, or leave {key} out."
        )


def _has_frequent_repeats(shape: "Shape") -> bool:
    return shape.repeats >= FREQUENT_REPEATS * shape.rows


def _repeats(split: SplitOptions, shape: "Shape") -> Decision:
    found = (
        f"In {shape.repeats:,} rows ({shape.repeats / shape.rows:.1%}), a user takes an item again "
        "at a later time"
    )
    if not _has_frequent_repeats(shape):
        reason = f"{found}. That is under {FREQUENT_REPEATS:.0%}, so only the first time counts."
        return Decision("dataset.keep_repeats", False, reason)
    if not split.allows_repeats:
        reason = f"{found}, but the {split.method} split could test a repeat before the first time."
        return Decision("dataset.keep_repeats", False, reason)
    reason = f"{found}, so repeats count, and a user's own items can be recommended."
    return Decision("dataset.keep_repeats", True, reason)


def _filters(params: Params, shape: "Shape", has_vectors: bool) -> Iterator[Decision]:
    """They ignore the extractors, so that an encoder and its control rank one catalogue."""
    core = f"{FilterOptions().min_interactions}-core"
    reason = f"New and rare items stay. Today, a {core} would keep all {shape.items:,} items too."
    if lost := shape.items - shape.core_items:
        reason = (
            f"New and rare items stay. A {core} would remove {lost:,} of {shape.items:,} items."
        )
    yield Decision("dataset.min_interactions", 0, reason)

    if shape.shares_no_item and params.is_open("dataset.missing"):
        raise UserError(
            f"The items table names none of the log's {shape.items:,} items. See their ids with "
            "`receval check`, and name the columns that match in dataset.columns and "
            "dataset.items_columns."
        )
    has_content = has_vectors or any(content.taken for content in shape.content.values())
    if has_content:
        yield Decision("dataset.missing", "impute", _why_impute(shape))
    # Even where all have sold by now, some had not at the dates of validation and test.
    if shape.has_product_table:
        yield _untaken(params, shape, has_content)


def _untaken(params: Params, shape: "Shape", has_content: bool) -> Decision:
    key = "dataset.keep_untaken"
    found = f"Nobody has taken {shape.untaken:,} of the items table's items yet"
    if (least := measured_filters(params).min_interactions) > 0:
        return Decision(key, False, f"{found}, and dataset.min_interactions asks for {least}.")
    if has_content:
        return Decision(key, True, f"{found}. Content can place a product before it has sold.")
    return Decision(key, False, f"{found}, and no content can place them.")


def _why_impute(shape: "Shape") -> str:
    gaps = [
        f"{shape.items - content.taken:,} have no {column}"
        for modality, column in MAIN_COLUMNS.items()
        if 0 < (content := shape.content[modality]).taken < shape.items
    ]
    if gaps:
        found = f"Of the log's {shape.items:,} items, {' and '.join(gaps)}"
        return f"{found}. They stay, with the mean of the others' features."
    return (
        f"All {shape.items:,} items stay, even one whose picture fails or whose vector is absent."
    )


def _precision(params: Params) -> Iterator[Decision]:
    names = [name for modality in params.used_modalities for name in params.field(modality)]
    has_network = any(name in params.extractors for name in names)
    if not has_network or not params.is_open("extractor.precision"):
        return
    if quickest_precision(params.device) == "bfloat16":
        reason = "This device has instructions for it, which make the encoders faster."
        yield Decision("extractor.precision", "bfloat16", reason)


def _absent_modalities(params: Params, shape: "Shape") -> Iterator[Decision]:
    for name in params.used_modalities:
        content = shape.content[name]
        if content.taken or not params.request(name).has_encoder:
            continue
        is_named_by_user = name in params.modalities or name == "attributes"
        if is_named_by_user and not content.has_columns:
            continue  # That is a mistyped column, which `check` refuses.
        columns = " or ".join(params.every_modality[name].columns)
        reason = (
            f"None of the log's {shape.items:,} items has any {columns}, so {params.chosen(name)} "
            "is skipped. To use it, give dataset.items a table that has it."
        )
        yield Decision(f"extractor.{name}", "none", reason)
