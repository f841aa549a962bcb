"""Two runs, model by model, or two models."""

from typing import Any

from tabulate import tabulate

from pipeline.evaluation import significance
from pipeline.evaluation.evidence import Evidence
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.project.results import WORKSPACE, UnknownRevisionError, read_evidence
from pipeline.report.names import listed
from pipeline.report.summary import BLIND

_COVERED = {"clustered": "users, items and seeds", "t-test": "the users alone"}


def compare(a: str, b: str, metric: str | None = None, test: str = "clustered") -> dict[str, Any]:
    """Differences are B minus A, and verdicts are about B."""
    if test not in significance.TESTS:
        raise UserError(f"There is no test {test!r}. Valid: {', '.join(significance.TESTS)}")
    old, first = _side(a)
    new, second = _side(b)
    if old.split != new.split:
        raise UserError(
            f"{a} and {b} ran on different splits or count different users, so their scores "
            "cannot be paired. Give both the same data, filters and split."
        )
    shared = [model for model in old.models if model in new.models]
    pairs = {model: model for model in shared}
    if first or second:
        pairs = {model: first or model for model in ([second] if second else new.models)}
    if not pairs:
        raise UserError(f"{a} and {b} have no model in common. Give both the same models.")
    metric = metric or old.metric
    models = {}
    for model, rival in pairs.items():
        before = old.scores(rival, metric)
        after = new.scores(model, metric)
        row: dict[str, Any] = {"a": before.value, "b": after.value, "verdict": BLIND}
        if rival not in old.blind or model not in new.blind:
            estimate = significance.TESTS[test](before, after)
            row |= estimate.finding | {"p": estimate.p, "variance": estimate.shares}
        models[model] = row | {
            "identical": before.equals(after),
            "seeds": [before.seeds, after.seeds],
        }
    unpaired = [] if first or second else [x for x in old.models + new.models if x not in shared]
    return {
        "a": {"name": a, "extractors": old.extractors},
        "b": {"name": b, "extractors": new.extractors},
        "dataset": old.dataset,
        "metric": metric,
        "users": old.test.rows["user_id"].nunique(),
        "test": test,
        "confidence": significance.CONFIDENCE,
        "models": models,
        "unpaired": unpaired,
    }


def _side(name: str) -> tuple[Evidence, str]:
    """A run, a model or an option of the workspace, or RUN:MODEL."""
    run, _, model = name.partition(":")
    try:
        evidence = read_evidence(run)
    except UnknownRevisionError:
        if name.partition("/")[0] not in MODELS:
            raise
        evidence = read_evidence(WORKSPACE)
        model = name
    return evidence, model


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
                "p": f"{row['p']:.2g}" if tested else "",
                "detectable": row["detectable"] if tested else None,
                "B is": f"{row['verdict']} (identical)" if row["identical"] else row["verdict"],
            }
        )
    lines = [
        *(
            f"{side.upper()}: {result[side]['name']} ({result[side]['extractors']})"
            for side in "ab"
        ),
        f"Test {result['metric']} in percent on {result['dataset']}, {result['users']:,} users.",
        f"\n{tabulate(rows, 'keys', floatfmt='.2f', disable_numparse=[5])}\n",
        f"Each interval covers {_COVERED[result['test']]}. A true difference of the detectable",
        "size would be found four times in five.",
    ]
    for model, row in result["models"].items():
        if len(shares := row.get("variance", {})) > 1:
            sources = listed([f"{x:.0%} from {name}" for name, x in shares.items()])
            lines.append(f"The variance for {model} comes {sources}.")
    if unsure := [m for m, row in result["models"].items() if row["verdict"] == "needs more seeds"]:
        lines.append(
            f"One seed cannot support a verdict on {', '.join(unsure)}: the interval leaves the "
            "seeds out. Run both with -S seeds=3 or more."
        )
    if result["unpaired"]:
        lines.append(f"In only one of the runs: {', '.join(result['unpaired'])}.")
    return "\n".join(lines)
