"""Run a grid as DVC experiments, each in a copy of the workspace, and report on them together."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.utils.hydra import apply_overrides
from joblib import cpu_count
from more_itertools import unique_everseen

from pipeline.datasets.masking import masked_message
from pipeline.kernels.limits import available_bytes
from pipeline.messages.errors import UserError
from pipeline.project.config import PARAMS, Params, load_params
from pipeline.project.decisions import Resolution
from pipeline.project.results import read_run
from pipeline.project.stages.check import checked_plans
from pipeline.project.stages.resolving import resolve
from pipeline.project.tools import dvc_command, environment, git
from pipeline.project.warm import OWNER
from pipeline.report.page import write_report
from pipeline.report.study import Run
from pipeline.store.files import digest, write_text
from pipeline.studies.grid import Cell, Grid

log = logging.getLogger(__name__)

# The report shows these by itself, and each modality's extractor.
_SHOWN = {"dataset.name", "split.method", "extractor.shuffle"}
_GUESTS = "dataset.guests"
_SHARED = ("dataset.", "split.", "extractor")
_FREE = ("noise", "none")
# Libraries that read params.yaml and DVC's records are not safe in threads.
_READING = threading.Lock()


def sweep(grid: Grid, folder: Path, jobs: int | None = None) -> None:
    """Finished cells are found again by their names, and are not run twice."""
    load_params()  # A fault that every cell would have is named once.
    cells = grid.cells()
    found = dict[str, Run]()
    failures = dict[str, str]()

    def run(cell: Cell, threads: int | None = None) -> None:
        try:
            found[describe(cell)], state = _result(grid.fixed, cell, folder / "logs", threads)
        except UserError as error:
            failures[describe(cell)] = str(error)
            state = f"failed. {error}"
        log.info(f"[{len(found) + len(failures)}/{len(cells)}] {describe(cell)}: {state}")

    # A cell that brings a new dataset, split or encoder fills the caches for others, and is timed.
    seen = set[tuple[str, str]]()
    later = list[Cell]()
    log.info(f"{len(cells)} cells. Their output goes to {folder / 'logs'}")
    for cell in cells:
        own = {x for x in cell.items() if x[0].startswith(_SHARED) and x[1] not in _FREE}
        if own <= seen and found:
            later.append(cell)
        else:
            run(cell)
        seen |= own
    jobs = min(jobs or _room(found.values()), max(1, len(later)))
    with ThreadPoolExecutor(jobs) as pool:
        list(
            pool.map(partial(run, threads=max(1, cpu_count() // jobs) if jobs > 1 else None), later)
        )
    order = [*map(describe, cells)]
    runs = [found[x] for x in order if x in found]
    failures = {x: masked_message(failures[x]) for x in order if x in failures}
    if runs:
        log.info("\n\n".join(["", *write_report(folder, runs, failures)]))
        log.info(f"\nReport: {folder / 'index.html'}")
    if failures:
        raise UserError(
            f"{len(failures)} of {len(cells)} cells failed: {'; '.join(failures)}. The same "
            "command runs only these again."
        )


def _room(runs: Iterable[Run]) -> int:
    """For how many cells at once, by what the first ones needed. One GPU takes one."""
    records = [record for run in runs for record in run.summary.runs.values()]
    if not records or any(record["device"] != "cpu" for record in records):
        return 1
    needed = 2 * 2**20 * max(record["cost"]["peak_mb"] for record in records)
    return max(1, min(cpu_count(), available_bytes() // needed))


def add_controls(grid: Grid) -> None:
    """For each cell, the same with noise in each one modality, and in all."""
    params = load_params()
    cells = []
    for cell in grid.cells():
        given = grid.fixed | cell
        absent = _absent_modalities(given)
        shown = [m for m in params.every_modality if f"extractor.{m}" in given]
        keys = {
            f"extractor.{m}": _written(params.field(m)) for m in [*params.shown_modalities, *shown]
        }
        keys |= dict.fromkeys(absent, "none")
        chosen = {key: given.get(key, name) for key, name in keys.items()}
        used = [key for key, name in chosen.items() if name != "none"]
        for noisy in ([], *([key] for key in reversed(used)), used):
            cells.append(cell | chosen | dict.fromkeys(noisy, "noise"))
    grid.axes = [list(unique_everseen(cells, describe))]


def _written(field: list[str]) -> str:
    return field[0] if len(field) == 1 else f"[{','.join(field)}]"


def _absent_modalities(settings: Cell) -> list[str]:
    """The keys of those that `protocol: auto` skips. They need no control."""
    try:
        return [*_resolved(_overrides(settings))[1].skipped_extractors]
    except UserError:  # The cell fails with this error when it runs, and the others go on.
        return []


def describe(cell: Cell) -> str:
    return " ".join(f"{key}={value}" for key, value in _public(cell).items()) or "params.yaml"


def _public(cell: Cell) -> Cell:
    """As the report and its files may name it. A list of guests can hold customers' ids."""
    if cell.get(_GUESTS, "null") in ("null", "[]"):
        return cell
    return cell | {_GUESTS: f"<your list {digest(cell[_GUESTS])[:6]}>"}


def _overrides(settings: Cell) -> list[str]:
    # params.yaml need not have a modality's key yet, and `check` refuses a mistyped one.
    return [
        f"++{key}={value}" if key.startswith("extractor.") else f"{key}={value}"
        for key, value in settings.items()
    ]


def _resolved(overrides: list[str]) -> tuple[Params, Resolution]:
    """The params as they would be written, and as they would be settled."""
    with tempfile.TemporaryDirectory() as folder:
        changed = Path(shutil.copy(PARAMS, folder))
        try:
            apply_overrides(changed, overrides)
            written = load_params(changed)
            return written, resolve(written)
        except (DvcException, UserError) as error:
            raise UserError(
                f"{error} {error.__cause__ or ''}".replace(f"{folder}/", "").strip()
            ) from None


def _name(cell: Cell, overrides: list[str]) -> str:
    """It ends in a digest of the commit and of all plans: settings, code and local data."""
    written, resolution = _resolved(overrides)
    for key, reason in resolution.skipped_extractors.items():
        if key in cell:  # The run would be reported under an encoder that it did not use.
            raise UserError(reason)
    commit = git(Path(), "rev-parse", "HEAD").stdout
    identity = digest([commit, checked_plans(written, resolution)])
    words = re.findall(r"[A-Za-z0-9_]+", " ".join(_public(cell).values()))
    return f"{'-'.join(['sweep', *words])[:80]}-{identity[:8]}"


def _result(fixed: Cell, cell: Cell, logs: Path, threads: int | None) -> tuple[Run, str]:
    overrides = _overrides(fixed | cell)
    with _READING:
        name = _name(cell, overrides)
        with suppress(UserError):
            return _read(name, fixed, cell), f"done before, as {name}"
    _experiment(name, overrides, logs / f"{name}.log", threads)
    with _READING:
        return _read(name, fixed, cell), f"done, as {name}"


def _read(name: str, fixed: Cell, cell: Cell) -> Run:
    shown = _SHOWN | {f"extractor.{modality}" for modality in load_params().every_modality}
    variant = describe(rest) if (rest := {k: v for k, v in cell.items() if k not in shown}) else ""
    return read_run(name, variant)._replace(settings=_public(fixed | cell))


def _experiment(name: str, overrides: list[str], output: Path, threads: int | None) -> None:
    variables = environment() | {OWNER: str(os.getpid())}
    variables |= {f"{x}_NUM_THREADS": str(threads) for x in ("OMP", "NUMBA") if threads}
    command = dvc_command("exp", "run", "--temp", "--force", "--name", name, "evaluate")
    command += [f"--set-param={override}" for override in overrides]
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        with output.open("wb") as file:
            status = subprocess.run(command, stdout=file, stderr=file, env=variables, check=False)
    finally:
        # The log lies beside the report, and is passed around with it.
        printed = output.read_text(errors="replace")
        write_text(output, masked_message(printed))
    if status.returncode:
        said = re.search(r"(?im)^error: (.*)", printed)
        cause = said[1] if said else f"DVC ended with status {status.returncode}."
        raise UserError(f"{cause} See {output}")
