"""Rank extractors by the probe. Nothing is trained."""

import subprocess
from typing import Any

from tabulate import tabulate

from pipeline.config import Params, load_params
from pipeline.errors import UserError
from pipeline.evaluation.significance import NO_DIFFERENCE
from pipeline.extractors.imputation import imputed_matrix
from pipeline.probe.probe import MOST_ITEMS, Probe, Worth
from pipeline.project import dvc_command, environment
from pipeline.report.answer import change
from pipeline.report.summary import dataset_label
from pipeline.stages.extract import features_of
from pipeline.stages.inputs import read_dataset
from pipeline.stages.planning import extract_plan
from pipeline.stages.resolving import resolve
from pipeline.training.stopwatch import stopwatch

Row = dict[str, Any]
_CONTROLS = ("noise", "none")


def screen(candidates: dict[str, list[str]], sample: int | None = None) -> dict[str, Any]:
    """Brings the workspace's split up to date first."""
    base = resolve(load_params()).params
    settings = {
        (modality, name): base.changed({f"extractor.{modality}": name})
        for modality, given in candidates.items()
        for name in (["noise", *given] if given else [])
    }
    if subprocess.run(
        dvc_command("repro", "split"), stdout=2, env=environment(), check=False
    ).returncode:
        raise UserError("The data could not be prepared; the lines above say why.")
    dataset = read_dataset(("train", "validation"))
    probe = Probe(dataset, base.training.metric, min(sample or MOST_ITEMS, MOST_ITEMS))
    rows, failures, leaders = [], {}, dict[str, str]()
    for (modality, name), params in settings.items():
        try:
            rows.append(_row(probe, params, modality, len(dataset.catalogue.items)))
        except UserError as error:
            failures[f"{modality} {name}"] = str(error)
            continue
        if name not in _CONTROLS:
            rivals = [f"{modality} {name}", *filter(None, [leaders.get(modality)])]
            leaders[modality], *beaten = probe.ranked("new_items", rivals)
            for label in beaten:
                probe.forget(label)
    ranked = probe.ranked("new_items", list(leaders.values()))
    return {
        "dataset": dataset_label(base.dataset.name),
        "split": base.split.method,
        "metric": probe.metric,
        "items": len(probe.items),
        "extractors": sorted(rows, key=lambda row: -row["validation"]),
        "second modality": [
            {"first": ranked[0], "second": x, **probe.worth(x, (ranked[0],)).findings}
            for x in ranked[1:]
        ],
        "failures": failures,
    }


def _row(probe: Probe, params: Params, modality: str, catalogue_size: int) -> Row:
    name, worth, encoding = params.chosen(modality), Worth(NO_DIFFERENCE, NO_DIFFERENCE), 0.0
    label, probing = f"{modality} {name}", 0.0
    if name not in _CONTROLS:
        features = features_of(extract_plan(params, modality), probe.items)
        vectors = imputed_matrix(list(features), probe.items)
        with stopwatch() as elapsed:
            probe.show(label, vectors)
            worth = probe.worth(label)
        encoding, probing = features.record["seconds"], elapsed.seconds
    return {
        "modality": modality,
        "extractor": name,
        "validation": probe.scores("new_items").value + worth.new_items.value,
        "over noise": worth.new_items.value,
        "low": worth.new_items.low,
        "high": worth.new_items.high,
        "verdict": "the control" if name == "noise" else worth.new_items.verdict,
        "extraction s": encoding,
        "blend s": probing,
        "extraction s for all items": encoding * catalogue_size / len(probe.items),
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
    return "\n".join(lines + [f"{k} failed: {v}" for k, v in result["failures"].items()])
