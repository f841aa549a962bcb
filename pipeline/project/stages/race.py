"""Choose an encoder for each modality that lists several. Never opens the test rows."""

import logging
from typing import Any

from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.project.stages.plans import RacePlan
from pipeline.store.files import write_json

log = logging.getLogger(__name__)


def run() -> None:
    plan = RacePlan.read("race")
    winners: dict[str, str] = {}
    record: dict[str, Any] = {}
    if plan.runners:
        from pipeline.project.stages.racing import race  # PyTorch is slow to import.

        _, runners, winners = race(plan)
        for runner in runners:
            if runner.modality not in winners:
                raise UserError(f"No encoder for {runner.modality} could run. {runner.failure}")
            record.setdefault(runner.modality, {})[runner.name] = runner.as_record()
    # One small file for each modality, so that only a new winner is extracted again.
    for modality in plan.modalities:
        write_json(paths.winner(modality), {"winner": winners.get(modality)})
    write_json(paths.RACES, record)
    for modality, field in record.items():
        outcomes = "; ".join(f"{name}: {x['outcome']}" for name, x in field.items())
        why = "".join(x.get("why", "") for x in field.values())
        log.info(f"The race for {modality}. {outcomes}. {why}".rstrip())
