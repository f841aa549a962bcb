"""The tables that say how a run's data was read, filtered and split."""

from typing import Any

from pipeline.datasets.accounts import from_read_to_left, up_to_catalogue
from pipeline.datasets.columns import USES
from pipeline.report.summary import Summary


def accounts(summary: Summary) -> dict[str, list[dict[str, Any]]]:
    return {
        "decisions": summary.decisions,
        "columns": [_with_use(role) for role in summary.roles],
        "filters": from_read_to_left(summary.removed, left=summary.sizes[0]),
        "catalogue": up_to_catalogue(summary.item_changes),
        "split": summary.sizes,
    }


def _with_use(role: dict[str, str]) -> dict[str, str]:
    """Earlier releases stored none."""
    return role | {"use": role.get("use") or USES[role["role"]]}
