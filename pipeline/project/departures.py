"""The settings in which a run leaves its protocol, for captions that are true."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.datasets.options import FilterOptions
from pipeline.project.config import Params, parse_params

_EXTRACTOR = {
    "shuffle",
    "hide",
    "precision",
    "normalize",
    "max_tokens",
    "picture_size",
    "fusion",
    "pca",
}


def departures(params: Params) -> dict[str, str]:
    """By dotted key, all that can change a score. Data, encoders and seeds are said elsewhere."""
    usual: dict[str, Any] = {"protocol": params.protocol}
    if params.protocol not in ("paper", "mmrec") or params.split.method == "given":
        usual["split"] = {"method": params.split.method}
    expected = dict(_leaves(_shown(parse_params(usual), params.models)))
    own = dict(_leaves(_shown(params, params.models)))
    return {
        key: json.dumps(own.get(key)).replace('"', "")
        for key in {**own, **expected}
        if own.get(key) != expected.get(key)
    }


def _shown(params: Params, models: list[str]) -> dict[str, Any]:
    keys: dict[str, Any] = {
        "dataset": set(FilterOptions.model_fields),
        "split": True,
        "extractor": _EXTRACTOR,
        "training": True,
        "tuning": {
            "method": True,
            "trials": True,
            "seconds": True,
            "quick": True,
            "spaces": set(models),
        },
        "model_settings": set(models),
        "evaluation": {"mask_validation", "cold_users", "cold_items"},
    }
    return params.model_dump(mode="json", include=keys)


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
