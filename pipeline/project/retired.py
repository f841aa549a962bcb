"""Finds the model settings in a params.yaml that this release no longer has."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pipeline.saved.retired import current_settings


class Retired(NamedTuple):
    name: str
    """Its dotted key."""
    holder: Any
    """The mapping, or a space's list of values, in which it stands."""
    place: str | int

    def remove(self) -> None:
        del self.holder[self.place]


def retired_settings(params: Mapping[str, Any]) -> Iterator[Retired]:
    """Each may be removed before the next is found. Other faults are left to validation."""
    for model, settings in _mappings(params.get("model_settings")).items():
        for key, value in list(settings.items()):
            if _is_retired(model, key, value):
                yield Retired(f"model_settings.{model}.{key}", settings, key)
    spaces = _mappings(params).get("tuning", {}).get("spaces")
    for model, space in _mappings(spaces).items():
        for key, tried in list(space.items()):
            name = f"tuning.spaces.{model}.{key}"
            values = tried if isinstance(tried, list) and tried else [tried]
            places = [n for n, value in enumerate(values) if _is_retired(model, key, value)]
            if len(places) == len(values):
                yield Retired(name, space, key)
                continue
            for place in reversed(places):
                yield Retired(f"the value {values[place]} of {name}", values, place)


def _is_retired(model: str, key: str, value: object) -> bool:
    return key not in current_settings(model, {key: value})


def _mappings(section: object) -> dict[str, Any]:
    """Those of its values that hold keys."""
    if not isinstance(section, Mapping):
        return {}
    return {key: value for key, value in section.items() if isinstance(value, Mapping)}
