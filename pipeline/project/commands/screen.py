"""A race without its early rounds, for encoders that are named on the command line."""

import subprocess
from typing import Any

from tabulate import tabulate

from pipeline.evaluation.probe.probe import MOST_ITEMS
from pipeline.messages.errors import UserError
from pipeline.project.config import load_params
from pipeline.project.stages import racing
from pipeline.project.stages.planning import extract_plan
from pipeline.project.stages.plans import RacePlan
from pipeline.project.stages.resolving import resolve
from pipeline.project.tools import dvc_command, environment
from pipeline.report.answer import change
from pipeline.report.summary import dataset_label


def screen(candidates: dict[str, list[str]], sample: int | None = None) -> dict[str, Any]:
    """Brings the workspace's split up to date first."""
    params = resolve(load_params()).params
    runners = [
        extract_plan(params.changed({f"extractor.{modality}": name}), modality)
        for modality, names in candidates.items()
        for name in dict.fromkeys(names)
        if name not in ("noise", "none")  # Every encoder is judged against noise anyway.
    ]
    if not runners:
        raise UserError("Name the extractors, as in --visual resnet50,dinov2 --textual minilm.")
    prepared = subprocess.run(
        dvc_command("repro", "split"), stdout=2, env=environment(), check=False
    )
    if prepared.returncode:
        raise UserError("The data could not be prepared; the lines above say why.")
    plan = RacePlan(
        modalities=list(candidates),
        runners=runners,
        may_fail=list(candidates),
        items=min(sample or MOST_ITEMS, MOST_ITEMS),
        has_heats=False,
        metric=params.training.metric,
        tolerance=params.answer.tolerance,
        seed=params.split.seed,
    )
    race, finishers, winners = racing.race(plan)
    judged = sorted((x for x in finishers if x.gain), key=lambda x: -x.strength)
    return {
        "dataset": dataset_label(params.dataset.name),
        "split": params.split.method,
        "metric": race.probe.metric,
        "items": len(race.probe.items),
        "extractors": [
            {"modality": x.modality, "extractor": x.name} | x.as_record() for x in judged
        ],
        "second modality": [
            {"first": " and ".join(x.beside), "second": x.label, **x.added.findings}
            for x in judged
            if x.added
        ],
        "winners": winners,
        "failures": {x.label: x.failure for x in finishers if x.failure},
    }


def as_text(result: dict[str, Any]) -> str:
    def cell(finding: dict[str, Any]) -> str:
        return "{difference:+.2f} ({low:+.2f} to {high:+.2f}) {verdict}".format(**finding)

    rows = [
        {
            "modality": row["modality"],
            "extractor": row["extractor"],
            "new items": cell(row["new_items"]),
            "known items": cell(row["known_items"]),
            "seconds to encode all": round(row["seconds_for_all"]),
        }
        for row in result["extractors"]
    ]
    lines = [
        f"Points of {result['metric']} over noise, with 95% intervals, on the {result['items']:,} "
        f"most taken items of {result['dataset']}.\n\n{tabulate(rows, 'keys')}\n"
    ]
    lines += [
        f"Beside {x['first']}, {x['second']} adds {change(x['new_items'])} for new items and "
        f"{change(x['known_items'])} for known ones."
        for x in result["second modality"]
    ]
    lines += [
        f"For {modality}, a race would take {x}." for modality, x in result["winners"].items()
    ]
    return "\n".join(lines + [f"{k} failed: {v}" for k, v in result["failures"].items()])
