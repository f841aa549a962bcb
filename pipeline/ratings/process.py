"""An algorithm's own process, under this interpreter or another."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.messages.errors import UserError
from pipeline.ratings.algorithms import ALGORITHMS
from pipeline.ratings.options import RatingOptions
from pipeline.store.files import user_path

PACKAGE = Path(__file__).parents[1]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """From here any interpreter imports this package, without the packages that lie beside it."""
    if not hasattr(os, "killpg"):
        raise UserError(
            "The rating track needs Linux or macOS, to stop an algorithm with all that it has "
            "started. On Windows, run it under WSL, or set ratings.algorithms to []."
        )
    with tempfile.TemporaryDirectory(prefix="receval-", ignore_cleanup_errors=True) as name:
        (Path(name) / PACKAGE.name).symlink_to(PACKAGE)
        yield Path(name)


def command(interpreter: str | None, request: object) -> list[str]:
    python = _executable(interpreter) if interpreter else sys.executable
    return [python, "-m", "pipeline.ratings.worker", json.dumps(request)]


def installed_versions(options: RatingOptions) -> dict[str, str | None]:
    """By algorithm: its library's version under its interpreter, or None."""
    libraries = sorted({ALGORITHMS[name].library for name in options.algorithms})
    pythons = {name: options.interpreters.get(name) for name in options.algorithms}
    found = {python: _versions(python, libraries) for python in set(pythons.values())}
    return {name: found[x].get(ALGORITHMS[name].library) for name, x in pythons.items()}


def _versions(interpreter: str | None, libraries: Sequence[str]) -> dict[str, str]:
    with scratch_folder() as folder:
        asked = command(interpreter, list(libraries))
        result = subprocess.run(asked, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode or not result.stdout.strip().endswith("}"):
        raise UserError(
            f"ratings.interpreters: {interpreter} does not work as Python 3.8 or later. Name an "
            f"environment's bin/python. It said: {result.stderr.strip()[-200:] or 'nothing'}"
        )
    return json.loads(result.stdout.splitlines()[-1])


def _executable(interpreter: str) -> str:
    if found := shutil.which(user_path(interpreter)) or shutil.which(interpreter):
        return found
    raise UserError(
        f"ratings.interpreters: there is no program {interpreter}. Name an environment's "
        "bin/python, or remove the entry."
    )
