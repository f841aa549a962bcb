"""The settings of one call of the API: each is honoured or refused."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.messages.errors import UserError
from pipeline.project.config import Params, merged, parse_params, read_params
from pipeline.settings import Settings
from pipeline.settings.marks import Mark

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


ENCODING = _marked(Mark.ENCODE)
FITTING = _marked(Mark.FIT)
# A fit that is given no validation rows also takes these.
DATES = ["split.validation_from", "split.test_from"]


def is_whole(sections: Mapping[str, Any]) -> bool:
    """Whether these keywords are a project's params.yaml, spread out."""
    return {"dataset", "extractor", "extractors", "models"} <= sections.keys()


def call_params(
    function: str,
    project: ParamsSource,
    sections: Mapping[str, Any],
    honoured: Sequence[str],
    defaults: Mapping[str, Any],
) -> tuple[Params, dict[str, Any]]:
    """`sections` lie over a project's params, of which only the `honoured` keys count.

    Gives the result, and the keys that the user has set.
    """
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
    return parse_params(merged(defaults, given)), given


def _leaves(tree: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from (((str(name), *key), leaf) for key, leaf in _leaves(value))
        elif value is not None:
            yield (str(name),), value
