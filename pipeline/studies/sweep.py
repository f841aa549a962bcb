"""Run a grid as DVC experiments, each in a copy of the workspace, and report on them together."""

import logging
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.utils.hydra import apply_overrides
from more_itertools import unique_everseen

from pipeline.config import PARAMS, load_params
from pipeline.errors import UserError
from pipeline.project import dvc_command, environment, git
from pipeline.report.page import write_report
from pipeline.report.study import Run
from pipeline.stages.check import checked_plans
from pipeline.stages.results import read_run
from pipeline.store.files import digest
from pipeline.studies.grid import Cell, Grid

log = logging.getLogger(__name__)

# The report shows these by itself, and each modality's extractor.
_SHOWN = {"dataset.name", "split.method", "extractor.shuffle"}


def sweep(grid: Grid, folder: Path) -> None:
    """Finished cells are found again by their names, and are not run twice."""
    load_params()  # A fault that every cell would have is named once.
    cells, runs, failures = grid.cells(), [], {}
    for number, cell in enumerate(cells, 1):
        log.info(f"[{number}/{len(cells)}] {describe(cell)}")
        try:
            runs.append(_result(grid.fixed, cell, folder / "logs"))
        except UserError as error:
            failures[describe(cell)] = str(error)
            log.warning(f"  failed. {error}")
    if runs:
        log.info("\n".join(["", *write_report(folder, runs, failures)]))
        log.info(f"Report: {folder / 'index.html'}")
    if failures:
        raise UserError(
            f"{len(failures)} of {len(cells)} cells failed: {'; '.join(failures)}. The same "
            "command runs only these again."
        )


def add_controls(grid: Grid) -> None:
    """For each cell, the same with noise in each one modality, and in all."""
    params, cells = load_params(), []
    for cell in grid.cells():
        given = grid.fixed | cell
        shown = [m for m in params.every_modality if f"extractor.{m}" in given]
        keys = {f"extractor.{m}": params.chosen(m) for m in [*params.shown_modalities, *shown]}
        chosen = {key: given.get(key, name) for key, name in keys.items()}
        used = [key for key, name in chosen.items() if name != "none"]
        for noisy in ([], *([key] for key in reversed(used)), used):
            cells.append(cell | chosen | dict.fromkeys(noisy, "noise"))
    grid.axes = [list(unique_everseen(cells, describe))]


def describe(cell: Cell) -> str:
    return " ".join(f"{key}={value}" for key, value in cell.items()) or "params.yaml"


def _name(cell: Cell, overrides: list[str]) -> str:
    """It ends in a digest of the commit and of all plans: settings, code and local data."""
    with tempfile.TemporaryDirectory() as folder:
        changed = Path(shutil.copy(PARAMS, folder))
        try:
            apply_overrides(changed, overrides)
            plans = checked_plans(load_params(changed))
        except (DvcException, UserError) as error:
            raise UserError(
                f"{error} {error.__cause__ or ''}".replace(f"{folder}/", "").strip()
            ) from None
    identity = digest([git(Path(), "rev-parse", "HEAD").stdout, plans])
    words = re.findall(r"[A-Za-z0-9_]+", " ".join(cell.values()))
    return f"{'-'.join(['sweep', *words])[:80]}-{identity[:8]}"


def _result(fixed: Cell, cell: Cell, logs: Path) -> Run:
    # params.yaml need not have a modality's key yet, and `check` refuses a mistyped one.
    settings = (fixed | cell).items()
    overrides = [f"{'++' * key.startswith('extractor.')}{key}={value}" for key, value in settings]
    name = _name(cell, overrides)
    try:
        run, state = _read(name, cell), "done before"
    except UserError:
        _experiment(name, overrides, logs / f"{name}.log")
        run, state = _read(name, cell), "done"
    log.info(f"  {state}, as {name}")
    return run


def _read(name: str, cell: Cell) -> Run:
    shown = _SHOWN | {f"extractor.{modality}" for modality in load_params().every_modality}
    variant = describe(rest) if (rest := {k: v for k, v in cell.items() if k not in shown}) else ""
    return read_run(name, variant)


def _experiment(name: str, overrides: list[str], output: Path) -> None:
    command = dvc_command("exp", "run", "--temp", "--force", "--name", name, "evaluate")
    command += [f"--set-param={override}" for override in overrides]
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("wb") as file:
        status = subprocess.run(command, stdout=file, stderr=file, env=environment(), check=False)
    if status.returncode:
        said = re.search(r"(?im)^error: (.*)", output.read_text(errors="replace"))
        cause = said[1] if said else f"DVC ended with status {status.returncode}."
        raise UserError(f"{cause} See {output}")
