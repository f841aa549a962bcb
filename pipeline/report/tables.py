"""A study's tables, as rows that the page and the exported files share."""

from typing import Any

from more_itertools import unique_everseen

from pipeline.evaluation.choice import Option
from pipeline.evaluation.gains import gains
from pipeline.evaluation.significance import Estimate
from pipeline.extractors.health import findings
from pipeline.report.accounts import accounts
from pipeline.report.names import features
from pipeline.report.study import Study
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
        "race": _race(study),
        "probe": _probe(study),
        "gains": _gains(study),
        "slices": _slices(study),
        **accounts(summary),
        "extractors": _extractors(study),
        "versions": _versions(study),
    }


def _interval(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, "low": estimate.low, "high": estimate.high}


def _leaderboard(study: Study) -> Rows:
    def verdict(option: Option) -> str:
        if option.is_blind:
            return BLIND
        if study.stopped_early(option) and option is not study.choice:
            return "stopped early"
        return "the choice" if option is study.choice else study.against_choice[option].verdict

    def further_metrics(option: Option) -> dict[str, float | None]:
        own = study.run_of[option].summary.options[option.name]["metrics"]
        return {key: own.get(key) for key in study.summary.further_metrics}

    doubts = {x: [] if x.is_blind else study.run_of[x].summary.doubts(x.name) for x in study.ranked}
    return [
        {
            "model": option.model,
            "features": features(option),
            **_interval("test", option.on_test),
            "against the choice": verdict(option),
            "validation": option.validation.value,
            "stands": "yes" if option in study.standing else "no",
            **further_metrics(option),
            "seeds": option.test.seeds,
            "extraction s": float(option.encoding_seconds),
            "training s": option.training_seconds,
            **({"doubt": "; ".join(doubts[option])} if any(doubts.values()) else {}),
        }
        for option in study.ranked
    ]


def _race(study: Study) -> Rows:
    def row(modality: str, name: str, runner: dict[str, Any]) -> dict[str, Any]:
        gain = runner.get("gain", {})
        return {
            "modality": modality,
            "extractor": name,
            "race points": gain.get("difference"),
            "low": gain.get("low"),
            "high": gain.get("high"),
            "items encoded": runner["items_encoded"],
            "s for all items": runner.get("seconds_for_all"),
            "outcome": runner["outcome"],
        }

    races = study.summary.races
    return [row(m, name, runner) for m, field in races.items() for name, runner in field.items()]


def _extractors_by_model(study: Study) -> Rows:
    able = [option for option in study.options if not option.is_blind]
    models = dict.fromkeys(option.model for option in able)
    rows: dict[str, Any] = {}
    for option in able:
        row = rows.setdefault(features(option), {"features": features(option), **models})
        row[option.model] = option.test.value
    return list(rows.values())


def _slices(study: Study) -> Rows:
    """Of the listed models and the choice. A score that is chance is not shown."""
    summary = study.summary
    names = dict.fromkeys([*summary.runs, study.choice.name])
    return [
        {"slice": row["slice"], "users": row["users"]}
        | {name: BLIND if name in summary.blind else row[name] for name in names}
        for row in summary.slices
    ]


def _probe(study: Study) -> Rows:
    return [
        {
            "modality": worth.modality,
            "extractor": worth.label,
            "items": question.removesuffix("_items"),
            "gain": finding["difference"],
            **{key: finding[key] for key in ("low", "high", "verdict", "detectable")},
        }
        for question in ("new_items", "known_items")
        for worth in study.probed
        for finding in [getattr(worth, question)]
    ]


def _gains(study: Study) -> Rows:
    return [
        {
            "modality": gain.modality,
            "extractor": gain.extractor,
            "control": gain.control,
            "model": gain.model,
            **_interval("test gain", gain.estimate),
            "verdict": gain.estimate.verdict,
            "detectable": gain.estimate.detectable,
        }
        for gain in gains(study.measured)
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
