"""Two runs, model by model."""

from typing import Any

from tabulate import tabulate

from pipeline.errors import UserError
from pipeline.evaluation import significance
from pipeline.evaluation.evidence import Evidence
from pipeline.report.summary import BLIND
from pipeline.stages import paths
from pipeline.studies.revisions import read_output


def compare(a: str, b: str, metric: str | None = None) -> dict[str, Any]:
    """Differences are B minus A, and verdicts are about B."""
    old, new = (read_output(side, paths.PER_USER, Evidence.read) for side in (a, b))
    if old.split != new.split:
        raise UserError(
            f"{a} and {b} ran on different splits or count different users, so their scores "
            "cannot be paired. Give both the same data, filters and split."
        )
    if not (shared := [model for model in old.models if model in new.models]):
        raise UserError(f"{a} and {b} have no model in common. Give both the same models.")
    metric = metric or old.metric
    pairs = {model: (old.scores(model, metric), new.scores(model, metric)) for model in shared}
    able = [model for model in shared if model not in set(old.blind) & set(new.blind)]
    estimates = dict(zip(able, significance.differences([pairs[m] for m in able]), strict=True))
    models = {}
    for model, (before, after) in pairs.items():
        row = {"a": before.values.mean(), "b": after.values.mean(), "verdict": BLIND}
        if found := estimates.get(model):
            row |= {"difference": found.value, "low": found.low, "high": found.high}
            row |= {"detectable": found.detectable, "verdict": found.verdict}
        row |= {"identical": before.equals(after), "seeds": [len(before.values), len(after.values)]}
        models[model] = row
    return {
        "a": {"name": a, "extractors": old.extractors},
        "b": {"name": b, "extractors": new.extractors},
        "dataset": old.dataset,
        "metric": metric,
        "users": old.rows["user_id"].nunique(),
        "confidence": significance.CONFIDENCE,
        "models": models,
        "unpaired": [model for model in old.models + new.models if model not in shared],
    }


def as_text(result: dict[str, Any]) -> str:
    rows = []
    for model, row in result["models"].items():
        tested = "difference" in row and not row["identical"]
        rows.append(
            {
                "model": model,
                "A": row["a"],
                "B": row["b"],
                "B - A": row.get("difference"),
                "95% interval": f"{row['low']:+.2f} to {row['high']:+.2f}" if tested else "",
                "detectable": row["detectable"] if tested else None,
                "B is": row["verdict"] + " (identical)" * row["identical"],
            }
        )
    lines = [
        *(
            f"{side.upper()}: {result[side]['name']} ({result[side]['extractors']})"
            for side in "ab"
        ),
        f"Test {result['metric']} in percent on {result['dataset']}, {result['users']:,} users.",
        f"\n{tabulate(rows, 'keys', floatfmt='.2f')}\n",
        "The intervals hold for all models together. A true difference of the detectable size",
        "would be found four times in five.",
    ]
    if unsure := [m for m, row in result["models"].items() if row["verdict"] == "needs more seeds"]:
        lines.append(
            f"One seed cannot support a verdict on {', '.join(unsure)}: the interval covers users "
            "only. Run both with -S seeds=3 or more."
        )
    if result["unpaired"]:
        lines.append(f"In only one of the runs: {', '.join(result['unpaired'])}.")
    return "\n".join(lines)
