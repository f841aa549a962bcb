"""Run algorithms on a split. Finished runs are kept in the cache."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.cluster.options import ClusterOptions
from pipeline.cluster.pool import Pending
from pipeline.kernels.limits import total_bytes
from pipeline.ratings import process
from pipeline.ratings.algorithms import ALGORITHMS
from pipeline.ratings.limits import Usage, supervise
from pipeline.ratings.options import RatingOptions
from pipeline.ratings.problem import Split
from pipeline.store import fingerprints
from pipeline.store.cache import Cache, Entry
from pipeline.store.files import digest, read_json

DEFAULT_MEMORY_SHARE = 0.75
_LOG_CHARACTERS = 20_000


@dataclass(frozen=True)
class Outcome:
    status: str
    """ok, unavailable, error, time limit or memory limit."""
    cause: str = ""
    rmse: float | None = None
    mae: float | None = None
    seconds: float = 0.0
    peak_gigabytes: float = 0.0
    log: str = ""


def run_all(
    split: Split,
    names: Sequence[str],
    options: RatingOptions,
    versions: Mapping[str, str | None],
    cluster: ClusterOptions,
) -> Iterator[tuple[str, Outcome]]:
    """`versions` gives each algorithm's library's, or None if that is not installed."""
    pool = cluster.pool(partial(replace, split))
    limits = [options.time_limit, options.memory_limit_gigabytes]

    def submitted(name: str, cache: Cache) -> tuple[str, str, Outcome | Pending[Outcome]]:
        if versions[name] is None:
            return name, "", Outcome("unavailable", f"{ALGORITHMS[name].library} is not installed")
        key = _key(split, name, options, versions[name])
        if entry := cache.get([key]).get(key):
            fields, earlier_limits = json.loads(entry.value)
            if earlier_limits == limits or _is_within(Outcome(**fields), options):
                return name, key, Outcome(**fields)
        return name, key, pool.submit(run, name, options)

    with Cache("ratings") as cache:
        for name, key, outcome in pool.ahead(submitted(name, cache) for name in names):
            if callable(outcome):
                outcome = outcome()
                # An error may lie in an environment, which the user can mend.
                if outcome.status not in ("error", "unavailable"):
                    cache.put({key: Entry(json.dumps([asdict(outcome), limits]).encode())})
            yield name, outcome


def run(split: Split, name: str, options: RatingOptions) -> Outcome:
    algorithm = ALGORITHMS[name]
    request = {"adapter": algorithm.adapter, "argument": algorithm.argument}
    request |= options.model_dump(include={"seed", "budget_seconds"})
    default_memory = DEFAULT_MEMORY_SHARE * total_bytes()
    memory = 1e9 * (options.memory_limit_gigabytes or 0) or default_memory
    with process.scratch_folder() as folder:
        (folder / "task.npz").write_bytes(split.task_file())
        command = process.command(options.interpreters.get(name), request)
        variables = {"TMPDIR": str(folder), "PYTHONPATH": str(folder)}
        usage = supervise(command, folder, variables, options.time_limit, memory)
        bounds = {
            "time limit": f"{options.time_limit:g} s",
            "memory limit": f"{memory / 1e9:.3g} GB",
        }
        outcome = _outcome(folder, usage, split.answers, bounds)
        log = "" if outcome.status == "ok" else (folder / "output.log").read_text(errors="replace")
    seconds = round(usage.seconds, 2)
    gigabytes = usage.peak_bytes / 1e9
    return replace(outcome, seconds=seconds, peak_gigabytes=gigabytes, log=log[-_LOG_CHARACTERS:])


def _outcome(folder: Path, usage: Usage, answers: np.ndarray, bounds: dict[str, str]) -> Outcome:
    if usage.exceeded:
        return Outcome(usage.exceeded, f"stopped at {bounds[usage.exceeded]}")
    if (folder / "error.json").exists():
        is_missing, message = read_json(folder / "error.json")
        failure = "memory limit" if message.startswith("MemoryError") else "error"
        return Outcome("unavailable" if is_missing else failure, " ".join(message.split())[:300])
    if usage.exit_code or not (folder / "predictions.npy").exists():
        return Outcome("error", f"its process ended with status {usage.exit_code}")
    predictions = np.load(folder / "predictions.npy", allow_pickle=False)
    if predictions.shape != answers.shape:
        return Outcome("error", f"{len(predictions):,} predictions for {len(answers):,} rows")
    with np.errstate(over="ignore"):
        errors = np.abs(predictions - answers)
        rmse = math.sqrt(np.mean(errors**2))
    if not math.isfinite(rmse):
        return Outcome("error", "its predictions are not finite")
    return Outcome("ok", rmse=rmse, mae=float(errors.mean()))


def _key(split: Split, name: str, options: RatingOptions, version: str | None) -> str:
    algorithm = ALGORITHMS[name]
    here = Path(__file__).parent
    module = here.joinpath(*algorithm.adapter.split(".")[:-1]).with_suffix(".py")
    code = fingerprints.code(module, here / "worker/__main__.py")
    budget = options.budget_seconds if algorithm.searches else None
    return digest([split.identity, algorithm, version, code, options.seed, budget])


def _is_within(outcome: Outcome, options: RatingOptions) -> bool:
    memory = options.memory_limit_gigabytes or math.inf
    fits = outcome.seconds <= options.time_limit and outcome.peak_gigabytes <= memory
    return outcome.status == "ok" and fits
