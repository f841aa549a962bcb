"""Atomic writes, digests, and the places that outlive a DVC experiment's copy."""

import hashlib
import json
import os
import re
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs
import psutil

from pipeline.messages.errors import UserError


def cache_folder() -> Path:
    """Downloads, pictures, features and graphs, shared by all projects and experiments."""
    chosen = os.environ.get("RECEVAL_CACHE")
    return user_path(chosen) if chosen else platformdirs.user_cache_path("multimodal-rec-eval")


def project_folder() -> Path:
    """The original checkout: an experiment's copy lacks untracked files."""
    return Path(os.environ.get("DVC_ROOT", ".")).absolute()


def user_path(path: str) -> Path:
    return project_folder() / Path(path).expanduser()


def portable(path: Path) -> Path:
    """From the project's folder where it can be, so that it holds in a clone too."""
    return path.relative_to(project_folder()) if path.is_relative_to(project_folder()) else path


def item_file(location: str) -> Path:
    """What a stage has made, as the demo's pictures are, lies in the experiment's own copy."""
    return Path(location) if location.startswith("data/raw/") else project_folder() / location


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path that replaces `path` once the block has succeeded.

    A link stays a link, and a file keeps its mode and, where that is allowed, its owner.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path.parent)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.{os.getpid()}.part")
    try:
        if path.is_file():
            temporary.touch(mode=0o600)
        yield temporary
        if path.is_file():
            _copy_rights(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """The same for a folder, which must be new or empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path} already exists and is not an empty folder. Name a new one.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".part", ".", path.parent) as scratch:
        (temporary := Path(scratch) / "folder").mkdir()
        yield temporary
        temporary.replace(path)


def _copy_rights(original: Path, new: Path) -> None:
    status = original.stat()
    if os.name == "posix":
        with suppress(PermissionError):
            os.chown(new, status.st_uid, status.st_gid)
    new.chmod(stat.S_IMODE(status.st_mode))


def _remove_abandoned(folder: Path) -> None:
    """What killed processes had half written."""
    for file in folder.glob(".*.part"):
        found = re.fullmatch(r".+\.[0-9a-f]{32}\.([0-9]{1,9})\.part", file.name)
        if found and not psutil.pid_exists(int(found[1])):
            file.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(value: Any) -> str:
    """The SHA-256 of bytes, or of any other value's JSON."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_under(path: Path) -> list[Path]:
    """The file itself, or a folder's files that are not hidden, in a fixed order."""
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.is_file())
    return sorted(file for file in found if "/." not in f"/{file.relative_to(path).as_posix()}")
