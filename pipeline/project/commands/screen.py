"""The race's last round for encoders that are named on the command line. Nothing is trained."""

import subprocess
from typing import Any

from tabulate import tabulate

from pipeline.evaluation.probe.probe import MOST_ITEMS, Probe, Worth
from pipeline.evaluation.race import Runner
from pipeline.evaluation.significance import NO_DIFFERENCE
from pipeline.messages.errors import UserError
from pipeline.project.config import load_params
from pipeline.project.scaffold import dvc_command, environment
from pipeline.project.stages import racing
from pipeline.project.stages.planning import extract_plan, race_plan
from pipeline.project.stages.resolving import resolve
from pipeline.report.answer import change
from pipeline.report.summary import dataset_label

Row = dict[str, Any]
_CONTROLS = ("noise", "none")


def screen(candidates: dict[str, list[str]], sample: int | None = None) -> dict[str, Any]:
    """Brings the workspace's split up to date first."""
    base = resolve(load_params()).params
    fields = {m: list(dict.fromkeys(["noise", *given])) for m, given in candidates.items() if given}
    plans = [
        extract_plan(base.changed({f"extractor.{modality}": name}), modality)
        for modality, names in fields.items()
        for name in names
        if name not in _CONTROLS
    ]
    prepared = subprocess.run(
        dvc_command("repro", "split"), stdout=2, env=environment(), check=False
    )
    if prepared.returncode:
        raise UserError("The data could not be prepared; the lines above say why.")
    race = racing.start(race_plan(base), fields)
    runners = [racing.runner(plan, may_fail=True) for plan in plans]
    finished = race.heat(runners, min(sample or MOST_ITEMS, MOST_ITEMS))
    winners = race.final(finished, settled=[])
    rows = [_row(race.probe, x) for x in finished]
    rows += [
        _control(race.probe, modality, name)
        for modality, names in fields.items()
        for name in names
        if name in _CONTROLS
    ]
    return {
        "dataset": dataset_label(base.dataset.name),
        "split": base.split.method,
        "metric": race.probe.metric,
        "items": len(race.probe.items),
        "extractors": sorted(rows, key=lambda row: -row["validation"]),
        "second modality": [
            {"first": " and ".join(x.beside), "second": x.label, **x.added.findings}
            for x in finished
            if x.added
        ],
        "winners": {m: winner.name if winner else "none" for m, winner in winners.items()},
        "failures": {x.label: x.failure for x in runners if x.failure},
    }


def _row(probe: Probe, runner: Runner) -> Row:
    assert runner.worth is not None and runner.encoded is not None
    return _findings(probe, runner.modality, runner.name, runner.worth) | {
        "extraction s": runner.encoded.seconds,
        "blend s": runner.probe_seconds,
        "extraction s for all items": runner.encoded.seconds_for_all,
    }


def _control(probe: Probe, modality: str, name: str) -> Row:
    row = _findings(probe, modality, name, Worth(NO_DIFFERENCE, NO_DIFFERENCE))
    return row | dict.fromkeys(["extraction s", "blend s", "extraction s for all items"], 0.0)


def _findings(probe: Probe, modality: str, name: str, worth: Worth) -> Row:
    return {
        "modality": modality,
        "extractor": name,
        "validation": probe.scores("new_items").value + worth.new_items.value,
        "over noise": worth.new_items.value,
        "low": worth.new_items.low,
        "high": worth.new_items.high,
        "verdict": "the control" if name == "noise" else worth.new_items.verdict,
        **worth.findings,
    }


def as_text(result: dict[str, Any]) -> str:
    def cell(finding: Row) -> str:
        return "{difference:+.2f} ({low:+.2f} to {high:+.2f}) {verdict}".format(**finding)

    rows = [
        {
            "modality": row["modality"],
            "extractor": row["extractor"],
            "new items": cell(row["new_items"]),
            "known items": cell(row["known_items"]),
            "seconds to encode all": round(row["extraction s for all items"]),
        }
        for row in result["extractors"]
        if row["extractor"] != "noise"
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
