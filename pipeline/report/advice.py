"""The commands that an answer offers."""

import shlex
from collections.abc import Mapping

from pipeline.evaluation.choice import Option
from pipeline.report.study import Run


def to_use(option: Option, run: Run) -> str:
    """A sweep's cell is not in the workspace, and has to be run there first."""
    if not run.settings:
        return shlex.join(["receval", "refit", "--model", option.name])
    modalities = option.extractors
    summary = run.summary
    changes = {f"extractor.{m}": "none" for m in summary.modalities if m not in modalities}
    able = [name for name, record in summary.runs.items() if not record["needs_content"]]
    if not modalities and len(able) < len(summary.runs):
        changes["models"] = f"[{','.join(able)}]"
    return _experiment({**run.settings, **changes})


def to_hold_out_items(run: Run) -> str:
    return _experiment({**run.settings, **run.summary.to_hold_out_items}, "--temp")


def to_race(run: Run) -> str:
    fields = {f"extractor.{m}": f"[{','.join(x)}]" for m, x in run.summary.rivals.items()}
    return _experiment({**run.settings, **fields})


def _experiment(changes: Mapping[str, str], *flags: str) -> str:
    words = ["dvc", "exp", "run", *flags]
    for key, value in changes.items():
        words += ["-S", f"{key}={value}"]
    return shlex.join(words)
