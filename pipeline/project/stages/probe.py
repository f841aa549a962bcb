"""Measure each modality against its control. Never opens the test rows."""

import logging
from typing import Any

from pipeline.project import paths
from pipeline.project.stages.plans import ProbePlan
from pipeline.store.files import write_json

log = logging.getLogger(__name__)


def run() -> None:
    plan = ProbePlan.read("probe")
    record = _measure(plan) if plan.modalities else {}
    write_json(paths.PROBE, record)
    gains = {
        modality: {
            question: {key: round(finding[key], 5) for key in ("difference", "low", "high")}
            for question, finding in worth.items()
        }
        for modality, worth in record.get("modalities", {}).items()
    }
    write_json(paths.GAINS, gains)


def _measure(plan: ProbePlan) -> dict[str, Any]:
    from pipeline.evaluation.probe.probe import (  # PyTorch is slow to import.
        QUESTIONS,
        Probe,
        TooSmallError,
    )
    from pipeline.project.stages.inputs import read_dataset
    from pipeline.training.content import shuffled

    dataset = read_dataset(("train", "validation"), plan.modalities)
    if not dataset.features:  # Nobody won the race.
        return {}
    try:
        probe = Probe(dataset, plan.metric)
    except TooSmallError as error:
        log.warning(error)
        return {}
    places = dataset.catalogue.items.get_indexer(probe.items)
    for modality, x in dataset.features.items():
        if plan.content.shuffles(modality):
            x = shuffled(x, modality)
        probe.show(modality, x[places])
    return {
        "metric": probe.metric,
        "items": len(probe.items),
        "control": {question: probe.scores(question).value for question in QUESTIONS},
        "modalities": {modality: probe.worth(modality).findings for modality in dataset.features},
    }
