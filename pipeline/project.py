"""Make a new DVC project from the installed package, and call git and DVC in one."""

import os
import subprocess
import sys
from pathlib import Path

from pipeline.errors import UserError
from pipeline.store.files import write_text

TEMPLATE = Path(__file__).parent / "template"
# The templates have other names, or DVC and git would obey them where they lie.
FILES = {
    "stages.yaml": "dvc.yaml",
    "defaults.yaml": "params.yaml",
    "gitignore": ".gitignore",
    "dvcignore": ".dvcignore",
    "dvc-config": ".dvc/config",
    "dvc-gitignore": ".dvc/.gitignore",
}


def create(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the project.")
    if taken := [
        name for name in [*FILES.values(), "ratings.json", ".git"] if (folder / name).exists()
    ]:
        raise UserError(f"{folder} already has {taken[0]}. Choose a folder without a project.")
    for template, name in FILES.items():
        write_text(folder / name, (TEMPLATE / template).read_text(encoding="utf-8"))
    # So that `dvc metrics diff` finds the file in every commit, even if the track is never used.
    write_text(folder / "ratings.json", "{}\n")
    _require(git(folder, "init", "--quiet"))
    _require(git(folder, "add", *FILES.values(), "ratings.json"))
    known = git(folder, "var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = [] if known else ["-c", "user.name=receval", "-c", "user.email="]
    _require(git(folder, *identity, "commit", "--quiet", "-m", "Start a receval project"))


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


def _require(result: subprocess.CompletedProcess[str]) -> None:
    if result.returncode:
        raise UserError(f"git failed: {result.stderr.strip()}")
