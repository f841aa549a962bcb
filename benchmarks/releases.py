"""Run the same commands with today's code and with that of commit a9bc022."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
from ruamel.yaml import YAML

from pipeline.project.config import merged
from pipeline.project.scaffold import environment, git

REPOSITORY = Path(__file__).parents[1]
EARLIER = "a9bc022"


class Spent(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the whole machine, because the stages of a run are not all children of DVC."""
    output: str


@dataclass(frozen=True)
class Release:
    name: str
    code: Path
    scratch: Path

    def project(self, name: str, **params: object) -> Path:
        self.run(self.code, "python", "-m", "pipeline", "init", folder := self.scratch / name)
        # An earlier release has no `auto`, and both must do the same work.
        self.set(folder, **{"protocol": "default", **params})
        return folder

    def set(self, folder: Path, **params: object) -> None:
        path = folder / "params.yaml"
        yaml = YAML(typ="safe")
        yaml.dump(merged(yaml.load(path), params), path)

    def run(self, folder: Path, *command: object) -> Spent:
        variables = environment() | {"PYTHONPATH": str(self.code)}
        variables |= {
            f"GIT_{role}_{x}": "receval"
            for role in ("AUTHOR", "COMMITTER")
            for x in ("NAME", "EMAIL")
        }
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        start = time.perf_counter()
        busy = _busy_seconds()
        done = subprocess.run(
            [*map(str, command)], cwd=folder, env=variables, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(f"{self.name} failed: {command}\n{done.stdout}{done.stderr}")
        return Spent(time.perf_counter() - start, _busy_seconds() - busy, done.stdout)

    def stage(self, folder: Path, name: str) -> tuple[float, float]:
        """Seconds and peak megabytes. The parent is small, because a child inherits its peak."""
        parent = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        stage = "python", "-m", "pipeline", "stage", *name.split()
        spent = self.run(folder, sys.executable, "-c", parent, *stage)
        return spent.seconds, int(spent.output.split()[-1]) / 1024


@contextmanager
def both() -> Iterator[tuple[Release, Release]]:
    """The earlier release, in a worktree, and today's."""
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        tree = scratch / "worktree"
        git(REPOSITORY, "worktree", "add", "--detach", str(tree), EARLIER).check_returncode()
        try:
            earlier = Release(EARLIER, tree, scratch / EARLIER)
            yield earlier, Release("now", REPOSITORY, scratch / "now")
        finally:
            git(REPOSITORY, "worktree", "remove", "--force", str(tree))


def _busy_seconds() -> float:
    return psutil.cpu_times().user + psutil.cpu_times().system
