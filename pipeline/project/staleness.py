"""After a failed run, the files of results are still an earlier run's."""

from pathlib import Path

from pipeline.project import paths
from pipeline.store.files import project_folder, read_json


def stale_notice() -> str:
    """Empty where there are none, or in an experiment's copy, which is thrown away."""
    if not paths.METRICS.exists() or not project_folder().samefile(Path()):
        return ""
    said = f"{paths.METRICS} was not written again, so it still holds the earlier run's scores"
    if not paths.SUMMARY.exists():
        return f"{said}."
    used = read_json(paths.SUMMARY)["extractors"].items()
    encoders = ", ".join(f"{modality} {record['extractor']}" for modality, record in used)
    return f"{said}, with {encoders}."
