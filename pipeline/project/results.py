"""Read the results of the last run, an experiment or a git revision."""

import tempfile
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from pipeline.evaluation.evidence import Evidence, Ranks
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.report.study import Run
from pipeline.report.summary import Summary

WORKSPACE = "workspace"
_COMMIT_DIGITS = 40

T = TypeVar("T")


class UnknownRevisionError(UserError):
    pass


def read_summary(revision: str = WORKSPACE) -> Summary:
    return read_output(revision, paths.SUMMARY, Summary.read)


def read_run(revision: str = WORKSPACE) -> Run:
    validation = read_output(revision, paths.VALIDATION_RANKS, Ranks.read)
    return Run(read_summary(revision), read_evidence(revision), validation)


def read_evidence(revision: str) -> Evidence:
    ranks = read_output(revision, paths.TEST_RANKS, Ranks.read)
    return read_output(revision, paths.PER_USER, partial(Evidence.read, test=ranks))


def read_output(revision: str, path: Path, read: Callable[[Path], T]) -> T:
    if revision == WORKSPACE:
        if not path.exists():
            raise UserError(
                "There are no results here yet, or only an earlier release's. Run: dvc repro"
            )
        return read(path)

    from dvc.exceptions import DvcException
    from dvc.scm import RevError

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / path.name
        try:
            _files_of(revision).get_file(path.as_posix(), str(copy))
        except RevError:
            raise UnknownRevisionError(
                f"{revision!r} is no experiment or git revision. `dvc exp list` names the "
                f"experiments, and {WORKSPACE} is the current run."
            ) from None
        except (OSError, DvcException) as error:
            raise UserError(
                f"The results of {revision} are not on this machine ({error}). Fetch them with "
                "`dvc pull`, or run that setting here: dvc exp run --temp -n NAME"
            ) from None
        return read(copy)


def _files_of(revision: str) -> Any:
    """A commit's are opened once, because DVC reads all stages to find a file."""
    return _opened(Path.cwd(), revision) if len(revision) == _COMMIT_DIGITS else _open(revision)


@lru_cache(1)
def _opened(project: Path, commit: str) -> Any:
    return _open(commit)


def _open(revision: str) -> Any:
    from dvc.api import DVCFileSystem

    return DVCFileSystem(rev=revision, skip_instance_cache=True)
