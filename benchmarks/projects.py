"""Make a project, and time its stages, each in a process of its own."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML

from pipeline.project.config import merged
from pipeline.project.tools import environment

REPOSITORY = Path(__file__).parents[1]
RECEVAL = sys.executable, "-m", "pipeline"
# The stage's parent is small, because a child inherits its peak.
PRINT_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Spent(NamedTuple):
    seconds: float
    peak_megabytes: float


def make_project(folder: Path, **params: object) -> Path:
    _run(REPOSITORY, *RECEVAL, "init", str(folder))
    path = folder / "params.yaml"
    yaml = YAML(typ="safe")
    yaml.dump(merged(yaml.load(path), params), path)
    return folder


def time_stage(folder: Path, name: str) -> Spent:
    start = time.perf_counter()
    output = _run(folder, sys.executable, "-c", PRINT_PEAK, *RECEVAL, "stage", *name.split())
    return Spent(time.perf_counter() - start, int(output.split()[-1]) / 1024)


def _run(folder: Path, *command: str) -> str:
    variables = environment() | {"PYTHONPATH": str(REPOSITORY)}
    # Without bytecode, every stage would be timed while it compiles the package.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
