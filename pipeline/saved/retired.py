"""Settings that older files and projects may hold, and that no model takes any more."""

from collections.abc import Mapping
from typing import Any

_OF_BLEND = ("clock", "closed_forms", "lean", "order", "rough_users", "terms")


def current_settings(model: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A copy without what is retired. Other faults stay, for the model's own check to report."""
    kept = {key: value for key, value in settings.items() if not _is_retired(model, key, value)}
    if model == "auto" and isinstance(members := kept.get("members"), Mapping):
        kept["members"] = {name: _current_member(name, x) for name, x in members.items()}
    return kept


def _is_retired(model: str, key: str, value: Any) -> bool:
    if model in ("blend", "auto"):
        return key in _OF_BLEND
    return model == "buy_again" and key == "half_life_days" and value == 0


def _current_member(model: str, member: Any) -> Any:
    match member:
        case {"settings": Mapping() as settings}:
            return {**member, "settings": current_settings(model, settings)}
    return member
