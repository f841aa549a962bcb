"""Run a grid as DVC experiments, each in a copy of the workspace."""

import logging
import os
import re
import subprocess
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from joblib import cpu_count
from more_itertools import unique_everseen

from pipeline.datasets.masking import masked_message
from pipeline.kernels.limits import available_bytes
from pipeline.messages.errors import UserError
from pipeline.project.config import load_params
from pipeline.project.results import read_run
from pipeline.project.scaffold import version_notice
from pipeline.project.tools import dvc_command, environment, git
from pipeline.project.warm import OWNER
from pipeline.report.study import Run
from pipeline.store.files import write_text
from pipeline.studies.cells import Setup, describe, public
from pipeline.studies.experiments import EXPERIMENTS
from pipeline.studies.grid import Cell, Grid, Overrides, spelling
from pipeline.studies.writing import require_known_names, write_study

log = logging.getLogger(__name__)

_SHARED = ("dataset.", "split.", "extractor")
_FREE = ("noise", "none")
# Libraries that read params.yaml and DVC's records are not safe in threads.
_READING = threading.Lock()


def sweep(grid: Grid, folder: Path, results: Path, jobs: int | None = None) -> None:
    """Finished cells are found again, and DVC's run cache spares the stages that cells share."""
    load_params()  # A fault that every cell would have is named once.
    require_known_names(grid)
    if notice := version_notice():
        log.warning(notice)
    cells = grid.cells()
    found: dict[int, Run | None] = {}
    failures: dict[int, str] = {}

    def run(number: int, threads: int | None = None) -> None:
        cell = cells[number]
        try:
            found[number], state = _result(grid.fixed, cell, folder / "logs", threads)
        except UserError as error:
            failures[number] = str(error)
            state = f"failed. {error}"
        log.info(f"[{len(found) + len(failures)}/{len(cells)}] {_called(cell)}: {state}")

    # A cell that brings a new dataset, split or encoder fills the caches for others, and is timed.
    seen = set[tuple[str, str]]()
    later = []
    log.info(f"{len(cells)} cells. Their output goes to {folder / 'logs'}")
    for number, cell in enumerate(cells):
        own = {x for x in cell.settings.items() if x[0].startswith(_SHARED) and x[1] not in _FREE}
        if own <= seen and found:
            later.append(number)
        else:
            run(number)
        seen |= own
    # Cells that share their data may share a fit, which the second must find finished.
    queues = _queues(cells, later)
    jobs = min(jobs or _room(filter(None, found.values())), max(1, len(queues)))
    threads = max(1, cpu_count() // jobs) if jobs > 1 else None
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda queue: [*map(partial(run, threads=threads), queue)], queues))

    runs = [(cells[n], result) for n in sorted(found) if (result := found[n])]
    causes = {_called(cells[n]): masked_message(failures[n]) for n in sorted(failures)}
    if runs:
        log.info(write_study(grid, runs, causes, folder, results))
    if causes:
        raise UserError(
            f"{len(causes)} of {len(cells)} cells failed: {'; '.join(causes)}. The same "
            "command runs only these again."
        )


def dry_run(grid: Grid) -> str:
    setups = [Setup(grid.fixed | cell.settings) for cell in grid.cells()]
    fits = [setup.fits() for setup in setups]
    total = (
        f"{len(setups):,} cells need {len(set().union(*fits)):,} distinct fits, where they list "
        f"{sum(map(len, fits)):,} models. A fit includes its seeds and its search."
    )
    return "\n".join([*(describe(setup.settings) for setup in setups), total])


def _queues(cells: list[Cell], waiting: list[int]) -> list[list[int]]:
    """Queues that share no fit. Once a cell has run, the others of its kind share only that."""

    def kind(number: int) -> str:
        return describe({k: x for k, x in cells[number].settings.items() if not _encodes(k)})

    started = {kind(number) for number in range(len(cells)) if number not in waiting}
    queues: dict[str | int, list[int]] = {}
    for number in waiting:
        queues.setdefault(number if kind(number) in started else kind(number), []).append(number)
    return list(queues.values())


def _encodes(key: str) -> bool:
    return key.startswith(("extractor", "modalities"))


def _called(cell: Cell) -> str:
    """A flag's axis is called by its key."""
    if cell.labels.keys() <= cell.settings.keys():
        return describe(cell.settings)
    return ", ".join(public(cell.labels).values())


def _room(runs: Iterable[Run]) -> int:
    """For how many cells at once, by what the first ones needed. One GPU takes one."""
    records = [record for run in runs for record in run.summary.runs.values()]
    if not records or any(record["device"] != "cpu" for record in records):
        return 1
    needed = 2 * 2**20 * max(record["cost"]["peak_mb"] for record in records)
    return max(1, min(cpu_count(), available_bytes() // needed))


def with_controls(grid: Grid) -> Grid:
    """For each choice of encoders, the same with noise in each one modality, and in all."""
    params = load_params()
    encoding = grid.axes_of("extractor")
    choices = grid.with_axes({name: grid.axes[name] for name in encoding}).cells()
    others = {name: values for name, values in grid.axes.items() if name not in encoding}
    cells = grid.with_axes(others).cells()
    found = []
    for choice in choices:
        given = grid.fixed | choice.settings
        absent = set.intersection(*(_absent_modalities(given | x.settings) for x in cells))
        shown = [m for m in params.every_modality if f"extractor.{m}" in given]
        keys = {
            f"extractor.{m}": _written(params.field(m)) for m in [*params.shown_modalities, *shown]
        }
        keys |= dict.fromkeys(absent, "none")
        chosen = {key: given.get(key, name) for key, name in keys.items()}
        used = [key for key, name in chosen.items() if name != "none"]
        for noisy in ([], *([key] for key in reversed(used)), used):
            found.append(choice.settings | chosen | dict.fromkeys(noisy, "noise"))
    axis = {describe(x).replace("extractor.", ""): x for x in unique_everseen(found, describe)}
    return grid.with_axes(others | {encoding[0] if len(encoding) == 1 else "Encoder": axis})


def _written(field: list[str]) -> str:
    return field[0] if len(field) == 1 else spelling(field)


def _absent_modalities(settings: Overrides) -> set[str]:
    """The keys of those that `protocol: auto` skips. They need no control."""
    try:
        return set(Setup(settings).resolution.skipped_extractors)
    except UserError:  # The cell fails with this error when it runs, and the others go on.
        return set()


def _result(
    fixed: Overrides, cell: Cell, logs: Path, threads: int | None
) -> tuple[Run | None, str]:
    with _READING:
        setup, reason = Setup(fixed | cell.settings).able(cell.settings)
        if setup is None:
            return None, reason
        name = setup.name(cell)
        if earlier := _earlier(name):
            name, run = earlier
            return run._replace(
                settings=public(setup.settings)
            ), f"done before, as {name} {reason}".strip()
    _experiment(name, setup.overrides, logs / f"{name}.log", threads)
    with _READING:
        run = read_run(_revisions(name)[0][1])
    return run._replace(settings=public(setup.settings)), f"done, as {name} {reason}".strip()


def _revisions(name: str) -> list[tuple[str, str]]:
    """The names and commits of the experiments with this digest, on any commit, newest first."""
    pattern = EXPERIMENTS.removesuffix("*") + f"sweep*-{name.rpartition('-')[2]}"
    options = "--sort=-committerdate", "--format=%(refname:lstrip=-1) %(objectname)"
    lines = git(Path(), "for-each-ref", *options, pattern).stdout.splitlines()
    return [(line.split()[0], line.split()[1]) for line in lines]


def _earlier(name: str) -> tuple[str, Run] | None:
    for own_name, commit in _revisions(name):
        try:
            return own_name, read_run(commit)
        except UserError:  # `dvc gc` has removed its files, so it runs again.
            continue
    return None


def _experiment(name: str, overrides: list[str], output: Path, threads: int | None) -> None:
    variables = environment() | {OWNER: str(os.getpid())}
    variables |= {f"{x}_NUM_THREADS": str(threads) for x in ("OMP", "NUMBA") if threads}
    command = dvc_command("exp", "run", "--temp", "--name", name)
    command += [f"--set-param={override}" for override in overrides]
    output.parent.mkdir(parents=True, exist_ok=True)
    if _revisions(name):  # Its files are gone. DVC's --force would run every stage again.
        subprocess.run(dvc_command("exp", "remove", name), capture_output=True, check=False)
    try:
        with output.open("wb") as file:
            status = subprocess.run(command, stdout=file, stderr=file, env=variables, check=False)
    finally:
        # The log lies beside the report, and is passed around with it.
        printed = output.read_text(errors="replace")
        write_text(output, masked_message(printed))
    if status.returncode or not _revisions(name):
        said = re.search(r"(?im)^error: (.*)", printed)
        cause = said[1] if said else f"DVC ended with status {status.returncode}."
        raise UserError(f"{cause} See {output}")
