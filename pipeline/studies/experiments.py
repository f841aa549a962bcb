"""The latest experiments, in a table that fits a screen. It reads only what git holds of them."""

import json
import shutil
from pathlib import Path
from typing import Any

from dvc.utils.flatten import flatten
from ruamel.yaml import YAML
from tabulate import tabulate

from pipeline.project import paths
from pipeline.project.config import PARAMS, load_params
from pipeline.project.results import WORKSPACE
from pipeline.project.tools import git
from pipeline.report.names import content_name, listed

Row = dict[str, Any]
# DVC files an experiment under its commit's hash. Its own records lie beside them.
EXPERIMENTS = "refs/exps/[0-9a-f][0-9a-f]/*/*"


def experiments(count: int) -> list[Row]:
    """The workspace, the last commit if it has results, and then the newest first."""
    load_params()
    options = "--sort=-committerdate", f"--count={count}", "--format=%(refname)"
    found = git(Path(), "for-each-ref", *options, EXPERIMENTS).stdout.split()
    baseline = _params(WORKSPACE)
    rows = [_row(revision, baseline) for revision in (WORKSPACE, "HEAD", *found)]
    return [row for row in rows if row["name"] != "HEAD" or row["model"]]


def as_text(rows: list[Row]) -> str:
    table = [
        {
            "run": row["name"],
            "differs from the workspace in": "\n".join(
                f"{k}={_spelled(x)}" for k, x in row["changes"].items()
            ),
            "choice": row["model"]
            and listed([row["model"], *map(content_name, row["modalities"])]),
            "test": None if row["test"] is None else f"{row['test']:.2f} {row['metric']}",
        }
        for row in rows
    ]
    free = max(80, shutil.get_terminal_size().columns) - 20
    widths = [max(len(x["run"]) for x in table), None, free // 4, None]
    widths[1] = max(30, free - sum(filter(None, widths)))
    datasets = listed(sorted({row["dataset"] for row in rows if row["dataset"]}))
    cells = [[x or "" for x in row.values()] for row in table]
    lines = [tabulate(cells, list(table[0]), maxcolwidths=widths, disable_numparse=True), ""]
    if datasets:
        lines.append(f"Scores are in percent. Data: {datasets}.")
    lines.append("To learn whether a difference is real, run: receval compare RUN RUN")
    return "\n".join(lines)


def _row(revision: str, baseline: Row) -> Row:
    answer, metrics = (
        json.loads(_text(revision, x) or "{}") for x in (paths.ANSWER, paths.METRICS)
    )
    choice = answer.get("choice", {})
    as_it_ran = metrics.get(choice.get("model"), {}).get(answer.get("metric"))
    return {
        "name": revision.rpartition("/")[2],
        "changes": {k: x for k, x in _params(revision).items() if x != baseline.get(k)},
        **{key: choice.get(key) for key in ("model", "modalities")},
        **{key: answer.get(key) for key in ("dataset", "metric")},
        "test": choice.get("test", as_it_ran),
    }


def _params(revision: str) -> Row:
    return flatten(YAML(typ="safe").load(_text(revision, PARAMS)) or {})


def _text(revision: str, path: Path) -> str:
    if revision == WORKSPACE:
        return path.read_text(encoding="utf-8") if path.exists() else ""
    return git(Path(), "show", f"{revision}:./{path.as_posix()}").stdout


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str).replace('"', "")
