"""Digests of what DVC cannot see: the installed code, and files outside the pipeline."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pipeline.store.files import digest, file_digest

PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^\s*from pipeline([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def code(*files: Path) -> str:
    """Covers the files and all that they import from this package, directly or not."""
    found, waiting = set(files), list(files)
    while waiting:
        new = _imports(waiting.pop()) - found
        found |= new
        waiting += new
    return digest(sorted(file_digest(file) for file in found))


def stamps(files: Iterable[Path]) -> str:
    """By size and time of change, for files that are too many or too large to read in a second."""
    return digest([(str(file), _stamp(file)) for file in files])


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None  # The stage that reads it reports it.
    return status.st_size, status.st_mtime_ns


@cache
def _imports(file: Path) -> frozenset[Path]:
    candidates: list[Path] = []
    for module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
        place = PACKAGE.joinpath(*module.split("."))
        candidates += [place.with_suffix(".py"), place / "__init__.py"]
        candidates += [place / f"{name}.py" for name in re.findall(r"\w+", names)]
    # Compared by exact name: on some file systems, the class Graph would match graph.py.
    return frozenset(candidates) & _modules()


@cache
def _modules() -> frozenset[Path]:
    return frozenset(PACKAGE.rglob("*.py"))
