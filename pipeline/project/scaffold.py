"""Make or upgrade a DVC project from the installed package, and call git and DVC in one."""

import io
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from pipeline.messages.errors import UserError
from pipeline.project.params_file import new_params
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
# A project starts with these, so that `dvc metrics diff` finds them in every commit.
_METRICS = ("ratings.json", "gains.json")


def new_files() -> dict[str, str]:
    """The text of each file of a new project, by its name."""
    files = {name: (TEMPLATE / x).read_text(encoding="utf-8") for x, name in FILES.items()}
    return files | {"params.yaml": new_params()}


def create(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the project.")
    files = new_files() | dict.fromkeys(_METRICS, "{}\n")
    if taken := [name for name in [*files, ".git"] if (folder / name).exists()]:
        raise UserError(f"{folder} already has {taken[0]}. Choose a folder without a project.")
    for name, text in files.items():
        write_text(folder / name, text)
    _require(git(folder, "init", "--quiet"))
    _require(git(folder, "add", *files))
    known = git(folder, "var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = [] if known else ["-c", "user.name=receval", "-c", "user.email="]
    _require(git(folder, *identity, "commit", "--quiet", "-m", "Start a receval project"))


def upgrade(folder: Path) -> list[str]:
    """The user's values, comments and stages stay. Gives the files that changed."""
    if not (folder / "dvc.yaml").exists() or not (folder / "params.yaml").exists():
        raise UserError(f"{folder.absolute()} holds no project. Run this in a project's folder.")
    template = new_files()
    old = {x: (folder / x).read_text("utf-8") if (folder / x).exists() else "" for x in template}
    new = {name: old[name] or text for name, text in template.items()}
    # Git cannot keep a file of a folder that is ignored whole.
    ignored = [line for line in old[".gitignore"].splitlines() if line != "/data/"]
    ignored += [line for line in template[".gitignore"].splitlines() if line not in ignored]
    new[".gitignore"] = "\n".join(ignored) + "\n"
    for name, merge in (("params.yaml", _renew_params), ("dvc.yaml", _renew_stages)):
        own = _parsed(old[name], name)
        fresh = _parsed(template[name], name)
        merge(own, fresh)
        if own != _parsed(old[name], name):
            text = io.StringIO()
            _yaml().dump(own, text)
            new[name] = text.getvalue()
    changed = [name for name in new if new[name] != old[name]]
    for name in changed:
        write_text(folder / name, new[name])
    return changed


def has_stage(command: str) -> bool:
    return _stages_say(f" stage {command}")


def _stages_say(text: str) -> bool:
    file = Path("dvc.yaml")
    return not file.exists() or text in file.read_text(encoding="utf-8")


def require_stages(modalities: Iterable[str], windows: int) -> None:
    """An earlier release's dvc.yaml would pass over a modality that it does not know."""
    if windows > 1 and not _stages_say("earlier_windows"):
        raise UserError("dvc.yaml does not know split.windows. Run: receval init --upgrade")
    for name in modalities:
        if not has_stage(f"extract {name}") and not has_stage("extract ${key}"):
            raise UserError(f"dvc.yaml has no stage for {name}. Run: receval init --upgrade")


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 200
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def _parsed(text: str, name: str) -> Any:
    try:
        return _yaml().load(text) or _yaml().map()
    except YAMLError as error:
        raise UserError(f"{name} is not valid YAML: {error}") from None


def _renew_params(own: Any, fresh: Any) -> None:
    """A project without a protocol has been under `default`, and must keep its split."""
    fresh["protocol"] = "default"
    _add_keys(own, fresh)


def _add_keys(own: Any, fresh: Any) -> None:
    for place, (key, value) in enumerate(fresh.items()):
        if key not in own:
            note = fresh.ca.items.get(key, [None] * 3)[2]
            comment = note.value.partition("\n")[0] if note else ""
            own.insert(min(place, len(own)), key, value, comment or None)
        elif isinstance(own[key], dict) and isinstance(value, dict):
            _add_keys(own[key], value)


def _renew_stages(own: Any, fresh: Any) -> None:
    """What the user has added to one of our stages stays too."""
    stages = own.setdefault("stages", {})
    for name, stage in fresh["stages"].items():
        before = stages.get(name, {})
        ours = stage.get("do", stage)
        theirs = before.get("do", before)
        for key, value in theirs.items():
            if isinstance(value, list) and key in ours:
                ours[key] += [x for x in value if x not in ours[key] and not _is_ours(x)]
            ours.setdefault(key, value)
    fresh["stages"].update({name: x for name, x in stages.items() if name not in fresh["stages"]})
    own["stages"] = fresh["stages"]
    known = own.get("vars") or []
    own.insert(0, "vars", [*known, *(x for x in fresh["vars"] if x not in known)])


def _is_ours(path: Any) -> bool:
    return str(path).startswith(("data/prepared", "data/raw", "data/features"))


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
