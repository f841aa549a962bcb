"""A study's tables, as rows that the page and the exported files share."""

from typing import Any

from more_itertools import unique_everseen

from pipeline.evaluation.significance import Estimate
from pipeline.extractors.health import findings
from pipeline.report.accounts import accounts
from pipeline.report.study import Entry, Study
from pipeline.report.summary import BLIND

Rows = list[dict[str, Any]]


def as_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.2f}"
    return f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())


def tables(study: Study) -> dict[str, Rows]:
    summary = study.summary
    return {
        "leaderboard": _leaderboard(study),
        "extractors_by_model": _extractors_by_model(study),
        "probe": _probe(study),
        "gains": _gains(study),
        "slices": summary.slices,
        **accounts(summary),
        "extractors": _extractors(study),
        "versions": _versions(study),
    }


def _interval(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, "low": estimate.low, "high": estimate.high}


def _leaderboard(study: Study) -> Rows:
    def verdict(entry: Entry) -> str:
        if entry.is_blind:
            return BLIND
        return "the choice" if entry is study.choice else study.against_choice[entry].verdict

    return [
        {
            "model": entry.model,
            "features": entry.features,
            **_interval("test", entry.test),
            "against the choice": verdict(entry),
            "validation": entry.validation,
            "seeds": entry.scores.seeds,
            "extraction s": float(entry.extraction_seconds),
            "training s": entry.training_seconds,
        }
        for entry in sorted(study.entries, key=lambda entry: -entry.test.value)
    ]


def _extractors_by_model(study: Study) -> Rows:
    able = [entry for entry in study.entries if not entry.is_blind]
    models, rows = dict.fromkeys(entry.model for entry in able), dict[str, Any]()
    for entry in able:
        row = rows.setdefault(entry.features, {"features": entry.features, **models})
        row[entry.model] = entry.test.value
    return list(rows.values())


def _probe(study: Study) -> Rows:
    return [
        {
            "modality": worth.modality,
            "extractor": worth.extractor,
            "items": question.removesuffix("_items"),
            "gain": finding["difference"],
            **{key: finding[key] for key in ("low", "high", "verdict", "detectable")},
        }
        for question in ("new_items", "known_items")
        for worth in study.worths
        for finding in [getattr(worth, question)]
    ]


def _gains(study: Study) -> Rows:
    return [
        {
            "modality": gain.modality,
            "extractor": gain.extractor,
            "control": gain.control,
            "model": gain.model,
            **_interval("gain", gain.estimate),
            "verdict": gain.estimate.verdict,
            "detectable": gain.estimate.detectable,
        }
        for gain in study.gains
    ]


def _extractors(study: Study) -> Rows:
    rows = (
        {
            "modality": modality,
            "extractor": record["extractor"],
            "checkpoint": record.get("checkpoint", ""),
            "revision": record.get("revision", ""),
            "precision": record.get("precision", ""),
            "seconds": float(record["seconds"]),
            "checks": " ".join(findings(record["checks"], record["items"] + record["imputed"]))
            or "Nothing found.",
        }
        for run in study.runs
        for modality, record in run.summary.extractors.items()
        if record["extractor"] != "none"
    )
    distinct = unique_everseen(rows, lambda row: tuple(row.values()))
    return sorted(distinct, key=lambda row: row["modality"], reverse=True)


def _versions(study: Study) -> Rows:
    pairs = unique_everseen(pair for run in study.runs for pair in run.summary.versions.items())
    return [{"package": package, "version": version} for package, version in pairs]
