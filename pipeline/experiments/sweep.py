"""Run a grid as DVC experiments, each in a copy of the workspace, and report on them together."""

import re
import subprocess
from itertools import product
from pathlib import Path

from more_itertools import unique_everseen

from pipeline.config import PARAMS, load_params
from pipeline.errors import UserError
from pipeline.evaluation.evidence import Evidence
from pipeline.experiments.grid import Cell, Grid
from pipeline.experiments.revisions import read_output
from pipeline.extractors.catalogue import MODALITIES
from pipeline.project import dvc_command, environment, git
from pipeline.report.page import write_report
from pipeline.report.study import Run
from pipeline.report.summary import Summary
from pipeline.stages import paths, planning
from pipeline.store.files import digest, file_digest

# The report shows these by itself.
_SHOWN = {
    "dataset.name",
    "split.method",
    "extractor.visual",
    "extractor.textual",
    "extractor.shuffle",
}


def sweep(grid: Grid, folder: Path) -> None:
    """Finished cells are found again by their names, and are not run twice."""
    cells, start = grid.cells(), _starting_point()
    runs, failures = [], {}
    for number, cell in enumerate(cells, 1):
        name = _name(cell, digest([start, grid.fixed | cell]))
        print(f"[{number}/{len(cells)}] {name}: ", end="", flush=True)
        try:
            runs.append(_result(name, grid.fixed, cell, folder / "logs" / f"{name}.log"))
        except UserError as error:
            failures[describe(cell)] = str(error)
            print(f"failed. {error}", flush=True)
    if runs:
        print("", *write_report(folder, runs, failures), sep="\n")
        print(f"Report: {folder / 'index.html'}")
    if failures:
        raise UserError(
            f"{len(failures)} of {len(cells)} cells failed: {'; '.join(failures)}. Their output is "
            f"in {folder / 'logs'}. The same command runs only these again."
        )


def add_controls(grid: Grid) -> None:
    """For each cell, the same with noise in one modality and in both."""
    chosen, cells = load_params().extractor, []
    for cell in grid.cells():
        choices = []
        for modality in MODALITIES:
            key = f"extractor.{modality}"
            name = (grid.fixed | cell).get(key, getattr(chosen, modality))
            choices.append([(key, x) for x in ([name] if name == "none" else [name, "noise"])])
        cells += [cell | dict(pair) for pair in product(*choices)]
    grid.axes = [list(unique_everseen(cells, describe))]


def describe(cell: Cell) -> str:
    return " ".join(f"{key}={value}" for key, value in cell.items()) or "params.yaml"


def _starting_point() -> str:
    """A digest of what all cells start from: the commit, the params, the code and local data."""
    params = load_params()
    plans = planning.data_plans(params, planning.local_items(params))
    plans |= planning.extraction_plans(params) | planning.model_plans(params)
    return digest([git(Path(), "rev-parse", "HEAD").stdout, file_digest(PARAMS), plans])


def _name(cell: Cell, identity: str) -> str:
    words = re.findall(r"[A-Za-z0-9_]+", " ".join(cell.values()))
    return f"{'-'.join(['sweep', *words])[:80]}-{identity[:8]}"


def _result(name: str, fixed: Cell, cell: Cell, log: Path) -> Run:
    try:
        run = _read(name, cell)
    except UserError:
        _experiment(name, fixed | cell, log)
        run = _read(name, cell)
        print("done", flush=True)
    else:
        print("done before", flush=True)
    return run


def _read(name: str, cell: Cell) -> Run:
    variant = describe(rest) if (rest := {k: v for k, v in cell.items() if k not in _SHOWN}) else ""
    summary = read_output(name, paths.SUMMARY, Summary.read)
    return Run(summary, read_output(name, paths.PER_USER, Evidence.read), variant)


def _experiment(name: str, settings: Cell, log: Path) -> None:
    command = dvc_command("exp", "run", "--temp", "--name", name, "evaluate")
    command += [f"--set-param={key}={value}" for key, value in settings.items()]
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as file:
        status = subprocess.run(command, stdout=file, stderr=file, env=environment(), check=False)
    if status.returncode:
        said = re.search(r"(?im)^error: (.*)", log.read_text(errors="replace"))
        raise UserError(said[1] if said else f"DVC ended with status {status.returncode}.")
