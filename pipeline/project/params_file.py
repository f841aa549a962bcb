"""A new project's params.yaml, written from the settings classes."""

import io
from typing import Any, NamedTuple

from pydantic.fields import FieldInfo
from ruamel.yaml import YAML

from pipeline.extractors.catalogue import BUILT_IN
from pipeline.project.config import Params
from pipeline.settings import Settings
from pipeline.settings.marks import FIRST, OPEN

_FOR_NEWCOMERS = (
    "# Most people change only `models`, and the first keys of `extractor` and of `dataset`."
)
_ABOUT_NULL = "# A key that is null has the protocol's value, or else its default."
_COMMENT_COLUMN = 26


class Setting(NamedTuple):
    key: str
    value: str
    """In a new project, as YAML."""
    meaning: str
    is_first: bool


def settings(kind: type[Settings]) -> list[Setting]:
    """Those of one section, with the newcomer's first."""
    found = [setting(key, field) for key, field in kind.model_fields.items()]
    return sorted(found, key=lambda x: not x.is_first)


def setting(key: str, field: FieldInfo) -> Setting:
    value = field.get_default(call_default_factory=True)
    meaning = field.description or ""
    if key == "protocol":
        value = "auto"  # A file that names no protocol is under `default`.
    if OPEN in field.metadata:
        if value != []:
            meaning += f" Default: {_as_yaml(value)}."
        value = None
    return Setting(key, _as_yaml(value), meaning, FIRST in field.metadata)


def new_params() -> str:
    lines = [_FOR_NEWCOMERS]
    for key, field in Params.model_fields.items():
        if key == "extractors":
            body = [f"{name}: {_checkpoint(entry)}" for name, entry in BUILT_IN.items()]
        elif isinstance(field.default, Settings):
            body = _section(settings(type(field.default)))
        else:
            lines.append(_line(setting(key, field), _COMMENT_COLUMN))
            continue
        if lines[-1] and FIRST not in field.metadata:
            lines.append("")
        if field.description:
            lines.append(f"# {field.description}")
        lines += [f"{key}:", *(f"  {line}".rstrip() for line in body), ""]
    return "\n".join(lines)


def _section(own: list[Setting]) -> list[str]:
    column = max(_COMMENT_COLUMN - 2, *(len(f"{x.key}: {x.value}  ") for x in own))
    first = [_line(x, column) for x in own if x.is_first]
    others = [_line(x, column) for x in own if not x.is_first]
    return [*first, "", _ABOUT_NULL, *others] if first else others


def _line(shown: Setting, column: int) -> str:
    return f"{shown.key}: {shown.value}  ".ljust(column) + f"# {shown.meaning}"


def _checkpoint(entry: dict[str, Any]) -> str:
    """The catalogue supplies an entry's other keys."""
    return f"{{checkpoint: {_as_yaml(entry['checkpoint'])}}}"


def _as_yaml(value: object) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = True
    yaml.width = 1000
    text = io.StringIO()
    # Inside a list, since a document of one scalar gets an end marker.
    yaml.dump([value], text)
    return text.getvalue().strip()[1:-1]
