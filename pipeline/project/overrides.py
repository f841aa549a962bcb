"""The settings of one call of the API: each is honoured or refused."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.messages.errors import UserError
from pipeline.project.config import Params, merged, parse_params, read_params
from pipeline.settings import Settings
from pipeline.settings.marks import Mark
from pipeline.settings.modalities import BUILT_IN_MODALITIES

ParamsSource = str | Path | Mapping[str, Any] | None


def _marked(mark: Mark, kind: type[Settings] = Params) -> list[str]:
    """The dotted keys, or whole sections, that carry this mark."""
    keys = []
    for name, field in kind.model_fields.items():
        if mark in field.metadata:
            keys.append(name)
        elif isinstance(field.default, Settings):
            keys += [f"{name}.{key}" for key in _marked(mark, type(field.default))]
    return keys


_ENCODING = _marked(Mark.ENCODE)
_FITTING = _marked(Mark.FIT)
# A fit that is given no validation rows also takes these.
_DATES = ["split.validation_from", "split.test_from"]
# Outside `protocol: auto`, no filter applies unless the caller asks for it.
_NO_FILTERS = {
    "min_interactions": 0,
    "missing": "impute",
    "drop_nan_substrings": False,
    "keep_untaken": True,
}


def encoding_params(project: ParamsSource, sections: Mapping[str, Any], modality: str) -> Params:
    honoured = [f"extractor.{modality}", f"extractor.{modality}_file", *_ENCODING]
    return parse_params(_named_keys("encode", project, sections, honoured))


def splitting_params(sections: Mapping[str, Any]) -> Params:
    named = _named_keys("split", None, sections, _FITTING)
    return parse_params(merged({"dataset": _NO_FILTERS}, named))


def fitting_params(
    project: ParamsSource,
    sections: Mapping[str, Any],
    modalities: Iterable[str],
    has_validation: bool,
) -> Params:
    if has_validation and sections.get("split"):
        raise UserError("Give api.fit either validation rows or a split, and not both.")
    named = _named_keys("fit", project, sections, _FITTING if has_validation else _FITTING + _DATES)
    if has_validation:
        named["split"] = {"method": "given"}
    if "method" not in named.get("split", {}):
        named.setdefault("protocol", "auto")
    further = [name for name in modalities if name not in BUILT_IN_MODALITIES]
    defaults: dict[str, Any] = {"modalities": {name: {"kind": "text"} for name in further}}
    if named.get("protocol") != "auto":
        defaults["dataset"] = _NO_FILTERS
    return parse_params(merged(defaults, named))


def _named_keys(
    function: str, project: ParamsSource, sections: Mapping[str, Any], honoured: Sequence[str]
) -> dict[str, Any]:
    """`sections` lie over a project's params, of which only the `honoured` keys count."""
    whole = read_params(Path(project)) if isinstance(project, str | Path) else project or {}

    def is_honoured(key: tuple[str, ...]) -> bool:
        return any(".".join([*key, ""]).startswith(f"{prefix}.") for prefix in honoured)

    usual = dict(_leaves(parse_params({"seeds": 1}).model_dump(mode="json")))
    for key, value in _leaves(sections):
        if not is_honoured(key) and value not in (usual.get(key), [], {}):
            raise UserError(
                f"api.{function} has no use for {'.'.join(key)}. Leave it out. The settings that "
                f"it takes are: {', '.join(honoured)}."
            )
    given: dict[str, Any] = {}
    written = dict(_leaves(merged(whole, sections)))
    for key, value in written.items():
        if is_honoured(key):
            for name in reversed(key):
                value = {name: value}
            given = merged(given, value)
    if given.get("protocol") == "auto" and written.get(("dataset", "name"), "local") != "local":
        given["protocol"] = "default"  # As in that project's own runs.
    return given


def _leaves(tree: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from (((str(name), *key), leaf) for key, leaf in _leaves(value))
        elif value is not None:
            yield (str(name),), value
