"""Judge each modality's features as a race would. Never opens the test rows."""

from typing import Any

from pipeline.project import paths
from pipeline.project.stages.plans import ProbePlan
from pipeline.store.files import write_json


def run() -> None:
    plan = ProbePlan.read("probe")
    record: dict[str, Any] = {}
    if plan.modalities:
        from pipeline.project.stages.racing import probe  # PyTorch is slow to import.

        record = probe(plan)
    write_json(paths.PROBE, record)
