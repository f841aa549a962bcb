"""Make a DVC project from the installed package's template, and hold a project to its stages."""

import importlib.metadata
import subprocess
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pipeline.messages.errors import UserError
from pipeline.project.params_file import new_params
from pipeline.project.tools import git
from pipeline.project.yaml_text import parsed
from pipeline.store.files import write_text

TEMPLATE = Path(__file__).parent / "template"
# The templates have other names, or DVC and git would obey them where they lie.
FILES = {
    "stages.yaml": "dvc.yaml",
    "gitignore": ".gitignore",
    "dvcignore": ".dvcignore",
    "dvc-config": ".dvc/config",
    "dvc-gitignore": ".dvc/.gitignore",
    "data-readme": "data/README.md",
}
VERSION_FILE = "requirements-receval.txt"
_PACKAGE = "multimodal-rec-eval"


def new_files() -> dict[str, str]:
    """The text of each file of a new project, by its name."""
    files = {name: (TEMPLATE / x).read_text(encoding="utf-8") for x, name in FILES.items()}
    return files | {"params.yaml": new_params(), VERSION_FILE: f"{_requirement()}\n"}


def version_notice() -> str:
    """If the project records another version of this package than the installed one."""
    file = Path(VERSION_FILE)
    if not file.exists() or (recorded := file.read_text("utf-8").strip()) == _requirement():
        return ""
    return (
        f"Warning: {file} records {recorded}, and this is {_requirement()}, so scores may differ. "
        "Install that version, or record this one: receval init --upgrade"
    )


def _requirement() -> str:
    return f"{_PACKAGE}=={importlib.metadata.version(_PACKAGE)}"


def create(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the project.")
    # `dvc metrics diff` must find the rating track's file in every commit.
    files = new_files() | {"ratings.json": "{}\n"}
    if taken := [name for name in [*files, ".git"] if (folder / name).exists()]:
        raise UserError(f"{folder} already has {taken[0]}. Choose a folder without a project.")
    for name, text in files.items():
        write_text(folder / name, text)
    _require(git(folder, "init", "--quiet"))
    _require(git(folder, "add", *files))
    known = git(folder, "var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = [] if known else ["-c", "user.name=receval", "-c", "user.email="]
    _require(git(folder, *identity, "commit", "--quiet", "-m", "Start a receval project"))


def require_current_stages() -> None:
    """With a stage, dep or out missing, DVC would skip work or keep a stale result."""
    file = Path("dvc.yaml")
    if not file.exists():
        return
    own = parsed(file.read_text(encoding="utf-8"), "dvc.yaml").get("stages") or {}
    template = YAML(typ="safe").load(TEMPLATE / "stages.yaml")["stages"]
    for name, stage in template.items():
        if name not in own:
            raise UserError(f"dvc.yaml has no stage {name}. Run: receval init --upgrade")
        if lacking := _declared(stage) - _declared(own[name]):
            key, path = min(lacking)
            raise UserError(
                f"In dvc.yaml, the {key} of {name} lack {path}. Run: receval init --upgrade"
            )


def _declared(stage: Any) -> set[tuple[str, str]]:
    keys = ("deps", "outs", "metrics")
    return {(key, entry_path(x)) for key in keys for x in body_of(stage).get(key) or []}


def body_of(stage: Any) -> Any:
    """A stage that DVC repeats has its command and files under `do`."""
    return stage.get("do", stage)


def entry_path(entry: Any) -> str:
    """An entry of a stage's list is a path, or a path with options such as `cache`."""
    return str(next(iter(entry)) if isinstance(entry, dict) else entry)


def _require(result: subprocess.CompletedProcess[str]) -> None:
    if result.returncode:
        raise UserError(f"git failed: {result.stderr.strip()}")
