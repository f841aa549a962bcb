"""The cells of a sweep: every combination of some axes of settings."""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from ruamel.yaml import YAML

from pipeline.messages.errors import UserError

PRESETS = Path(__file__).parent / "presets"

# Dotted keys of params.yaml, and their values as `dvc exp run -S` takes them.
Cell = dict[str, str]


@dataclass
class Grid:
    fixed: Cell = field(default_factory=dict)
    axes: list[list[Cell]] = field(default_factory=list)

    @classmethod
    def preset(cls, name: str) -> "Grid":
        files = {file.stem: file for file in PRESETS.glob("*.yaml")}
        if name not in files:
            raise UserError(f"Unknown preset {name!r}. Valid: {', '.join(files)}")
        return cls(**YAML(typ="base").load(files[name]))

    def vary(self, values: dict[str, list[str]]) -> None:
        """An axis for each key. They replace any that sets one of these keys."""
        self.axes = [axis for axis in self.axes if not values.keys() & axis[0].keys()]
        self.axes += [[{key: value} for value in given] for key, given in values.items() if given]

    def cells(self) -> list[Cell]:
        """The settings that vary; `fixed` holds the others."""
        return [{k: v for part in parts for k, v in part.items()} for parts in product(*self.axes)]


def names(given: list[str] | None) -> list[str]:
    """From an option that may be repeated, and may hold several names between commas."""
    parts = (name.strip() for text in given or [] for name in text.split(","))
    return list(dict.fromkeys(filter(None, parts)))


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise UserError(f"{text!r} is not a setting. Write KEY=VALUE, as in seeds=3.")
    return key, value
