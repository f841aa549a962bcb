"""The outputs of an experiment, a git revision or the workspace."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pipeline.errors import UserError

WORKSPACE = "workspace"

T = TypeVar("T")


def read_output(revision: str, path: Path, read: Callable[[Path], T]) -> T:
    if revision == WORKSPACE:
        if not path.exists():
            raise UserError("The workspace has no results yet. Run: dvc repro")
        return read(path)

    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException
    from dvc.scm import RevError

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / path.name
        try:
            DVCFileSystem(rev=revision, skip_instance_cache=True).get_file(
                path.as_posix(), str(copy)
            )
        except RevError:
            raise UserError(
                f"{revision!r} is no experiment or git revision. `dvc exp list` names the "
                f"experiments, and {WORKSPACE} is the current run."
            ) from None
        except (OSError, DvcException) as error:
            raise UserError(
                f"The results of {revision} are not on this machine ({error}). Fetch them with "
                "`dvc pull`, or run that setting here: dvc exp run --temp -n NAME"
            ) from None
        return read(copy)
