"""Call git and DVC in a project."""

import os
import subprocess
import sys
from pathlib import Path


def has_baseline(folder: Path) -> bool:
    """Whether `dvc metrics diff` has committed metrics to compare with."""
    return git(folder, "cat-file", "-e", "HEAD:./metrics.json").returncode == 0


def git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = ["git", "-C", str(folder), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def dvc_command(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "dvc", *arguments]


def environment() -> dict[str, str]:
    """In which the stages' `python` is this one, even if no environment was activated."""
    return {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
