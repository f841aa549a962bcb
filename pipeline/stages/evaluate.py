"""Score the listed models' recommendations on test."""

import statistics
from typing import get_args

from pipeline.errors import UserError
from pipeline.evaluation.metrics import HeldOut, catalogue_metric
from pipeline.evaluation.options import CatalogueMetric
from pipeline.extractors.catalogue import MODALITIES
from pipeline.report.summary import Summary
from pipeline.stages import paths
from pipeline.stages.inputs import read_catalogue, read_part
from pipeline.stages.plans import EvaluatePlan
from pipeline.store.files import read_json, write_json
from pipeline.store.tables import read_table


def run() -> None:
    plan = EvaluatePlan.read("evaluate")
    metrics = _metrics(plan)
    split = read_json(paths.SPLIT / "split.json")
    summary = Summary(
        dataset=plan.dataset,
        split=split["method"],
        sizes=split["sizes"],
        removed=read_json(paths.PREPARED / "filters.json") + split["removed"],
        seeds=plan.seeds,
        extractors={m: read_json(paths.extraction_record(m)) for m in MODALITIES},
        runs={name: read_json(paths.RUNS / name / "run.json") for name in plan.models},
        metrics=metrics,
    )
    write_json(paths.METRICS, metrics)
    write_json(paths.COSTS, summary.costs)
    write_json(paths.SUMMARY, summary.model_dump(mode="json"))


def _metrics(plan: EvaluatePlan) -> dict[str, dict[str, float]]:
    options, train = plan.evaluation, read_part("train")
    catalogue = read_catalogue(train, options.cold_users, options.cold_items)
    test = HeldOut(catalogue.held_out(read_part("test")))
    if not len(test.users):
        raise UserError("No user with a test row has a training row. Set evaluation.cold_users.")
    popularity = catalogue.matrix(train).sum(0)
    results = {}
    for name in plan.models:
        values: dict[str, list[float]] = {key: [] for key in options.keys}
        for repeat in range(len(plan.seeds)):
            frame = read_table(paths.recommendations(name, repeat))
            lists = catalogue.to_lists(frame, max(options.cutoffs))[test.users]
            for key, found in values.items():
                if key.split("@")[0] in get_args(CatalogueMetric):
                    found.append(catalogue_metric(lists, key, popularity))
                else:
                    found.append(test.mean(lists, key))
        results[name] = {key: round(statistics.fmean(found), 5) for key, found in values.items()}
    return results
