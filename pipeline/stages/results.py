"""Read the last run's summary."""

from pipeline.errors import UserError
from pipeline.report.summary import Summary
from pipeline.stages import paths


def read_summary() -> Summary:
    if not paths.SUMMARY.exists():
        raise UserError("There are no results here yet. Run: dvc repro")
    return Summary.read(paths.SUMMARY)
