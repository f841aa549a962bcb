"""A study's file: its fixed settings, its axes and its tables. Flags write the same in short."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from more_itertools import always_iterable
from pydantic import BeforeValidator, Field, model_validator
from ruamel.yaml import YAML, YAMLError

from pipeline.evaluation.significance import Test
from pipeline.messages.errors import UserError
from pipeline.settings import Settings

PRESETS = Path(__file__).parent / "presets"
MODEL = "model"

# Dotted keys of params.yaml, and their values as `dvc exp run -S` takes them.
Overrides = dict[str, str]
# YAML reads a label such as 2024 as a number.
Label = Annotated[str, BeforeValidator(str)]
Labels = Annotated[list[str], BeforeValidator(lambda x: [*map(str, always_iterable(x))])]


class Cell(NamedTuple):
    labels: dict[str, str]
    """By axis."""
    settings: Overrides
    """Those that vary."""


class Table(Settings):
    rows: Labels = Field([MODEL], min_length=1)
    columns: Labels = Field(default_factory=list)
    metrics: Labels = Field(default_factory=list)
    """By default, the one that validation maximised."""
    baseline: Label | None = None
    """A model, or a value of an axis."""
    test: Test = "clustered"
    labels: dict[Label, Label] = Field(default_factory=dict)
    """What to print in place of the name of a model, a metric, an axis or one of its values."""
    decimals: int = Field(2, ge=0, le=6)
    caption: str = ""
    """It goes before the sentences on the method."""


class Grid(Settings):
    fixed: Overrides = Field(default_factory=dict)
    axes: dict[Label, dict[Label, Overrides]] = Field(default_factory=dict)
    tables: dict[Label, Table] = Field(default_factory=dict)

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            given = YAML(typ="safe").load(file)
        except FileNotFoundError:
            raise UserError(f"There is no {file}. docs/research.md shows such a file.") from None
        except YAMLError as error:
            raise UserError(f"{file} is not valid YAML: {error}") from None
        try:
            return cls.parse(_spelled(given))
        except UserError as error:
            raise UserError(f"{file}: {error}") from None

    @classmethod
    def preset(cls, name: str) -> Self:
        files = {file.stem: file for file in PRESETS.glob("*.yaml")}
        if name not in files:
            raise UserError(f"Unknown preset {name!r}. Valid: {', '.join(files)}")
        return cls.read(files[name])

    @model_validator(mode="after")
    def _tables_fit_the_axes(self) -> Self:
        for axis, values in self.axes.items():
            if axis in (MODEL, "seed") or not values:
                raise ValueError(f"the axis {axis} needs values, and a name but model or seed")
        for name, table in self.tables.items():
            shown = table.rows + table.columns
            if not re.fullmatch(r"[\w-]+", name):
                raise ValueError(f"the table {name!r} names its files, so use letters and digits")
            if unknown := [x for x in shown if x not in (MODEL, *self.axes) or shown.count(x) > 1]:
                valid = ", ".join([MODEL, *self.axes])
                raise ValueError(
                    f"tables.{name}: {unknown[0]} is no axis, or is there twice. Valid: {valid}"
                )
            varied = [axis for axis, values in self.axes.items() if len(values) > 1]
            if unshown := [x for x in (MODEL, *varied) if x not in shown]:
                raise ValueError(f"tables.{name}: put {unshown[0]} in its rows or its columns")
        return self

    def with_flags(self, fixed: Overrides, varied: Mapping[str, list[str]]) -> Self:
        """An axis for each varied key. It replaces any that sets this key, under the same name."""
        axes = dict(self.axes)
        for key, values in varied.items():
            own = [x for x, known in axes.items() if any(key in keys for keys in known.values())]
            name = next((x for x in own if x in self.axes and axes[x] is self.axes[x]), key)
            axes[name] = {value: {key: value} for value in values}
        return self.model_copy(update={"fixed": self.fixed | fixed}).with_axes(axes)

    def with_axes(self, axes: dict[str, dict[str, Overrides]]) -> Self:
        """Its tables stay if they still fit."""
        tables = self.tables if axes.keys() == self.axes.keys() else {}
        return self.model_copy(update={"axes": axes, "tables": tables})

    def cells(self) -> list[Cell]:
        """Where two axes set one key, the later one counts."""
        return [
            Cell(
                labels=dict(zip(self.axes, labels, strict=True)),
                settings={
                    key: value
                    for axis, label in zip(self.axes.values(), labels, strict=True)
                    for key, value in axis[label].items()
                },
            )
            for labels in product(*self.axes.values())
        ]

    def axes_of(self, *sections: str) -> list[str]:
        """Those that set a key in one of these sections of params.yaml."""
        return [
            name
            for name, values in self.axes.items()
            if any(key.partition(".")[0] in sections for own in values.values() for key in own)
        ]

    def tables_to_write(self) -> dict[str, Table]:
        """Without any in the file, there is one with a group of columns for each dataset."""
        columns = self.axes_of("dataset", "split")
        rows = [MODEL, *(axis for axis in self.axes if axis not in columns)]
        return self.tables or {"main": Table(rows=rows, columns=columns)}


def _spelled(given: Any) -> Any:
    """With each setting as an override. What has another shape is left for the validation."""

    def overrides(settings: Any) -> Any:
        return dict(_dotted(settings or {})) if isinstance(settings, Mapping | None) else settings

    if not isinstance(given, Mapping):
        raise UserError("it must have the keys fixed, axes and tables.")
    axes = given.get("axes")
    if isinstance(axes, Mapping) and all(isinstance(x, Mapping) for x in axes.values()):
        axes = {name: {k: overrides(x) for k, x in values.items()} for name, values in axes.items()}
    return {**given, "fixed": overrides(given.get("fixed")), "axes": axes}


def _dotted(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", spelling(value)


def spelling(value: Any) -> str:
    """In the grammar of `-S`."""
    if isinstance(value, list):
        return f"[{','.join(map(spelling, value))}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{spelling(x)}" for key, x in value.items()) + "}"
    if value is None or (isinstance(value, int | float) and math.isfinite(value)):
        return json.dumps(value)
    text = str(value)
    if re.fullmatch(r"(?i)(?!(true|false|null|inf|nan)$)[a-z_/][\w./@-]*", text, re.ASCII):
        return text
    # Backslashes count double only before a quotation mark.
    return "'" + re.sub(r"(\\*)('|$)", lambda x: 2 * x[1] + x[2].replace("'", "\\'"), text) + "'"


def names(given: list[str] | None) -> list[str]:
    """From an option that may be repeated, and may hold several names between commas."""
    parts = (name.strip() for text in given or [] for name in text.split(","))
    return list(dict.fromkeys(filter(None, parts)))


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise UserError(f"{text!r} is not a setting. Write KEY=VALUE, as in seeds=3.")
    return key, value
