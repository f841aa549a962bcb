"""Run the listed rating algorithms on each dataset, and report."""

import logging
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from pipeline.datasets.options import SourceOptions
from pipeline.datasets.preparing.describing import inputs_of
from pipeline.datasets.preparing.filtering import filtered
from pipeline.datasets.sources.base import Source, open_source
from pipeline.extractors.features import Features
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.project.stages.plans import RatingsPlan, read_cluster
from pipeline.ratings import ranks
from pipeline.ratings.problem import Problem
from pipeline.ratings.runs import Outcome, run_all
from pipeline.report.formats import as_cell
from pipeline.report.ratings import as_rows, write_rating_report
from pipeline.store.files import write_json, write_text
from pipeline.store.tables import read_table

log = logging.getLogger(__name__)


def run_study(plan: RatingsPlan) -> dict[str, Any]:
    """Gives the content of ratings.json."""
    rows: list[dict[str, Any]] = []
    notes: dict[str, list[str]] = {}
    for number, source in enumerate(plan.sources, 1):
        name = _label(source)
        with tempfile.TemporaryDirectory() as scratch:
            opened = open_source(source, plan.download, Path(scratch))
            raw = opened.load_for_ratings()
            problem = Problem(f"{name} ({number})" if name in notes else name, raw, plan.ratings)
            vectors = _vectors(opened, problem, plan) if number == 1 else {}
        rows += _run_dataset(problem, vectors, plan, number)
        notes[problem.name] = problem.notes
    tables = ranks.tables(pd.DataFrame(rows))
    write_rating_report(paths.RATINGS_REPORT, tables, notes)
    shown = tables["algorithms"] if len(notes) > 1 else tables["ranks"].drop(columns="cause")
    cells = [{key: as_cell(x) for key, x in row.items()} for row in as_rows(shown)]
    log.info(tabulate(cells, "keys", disable_numparse=True))
    log.info(f"Report: {paths.RATINGS_REPORT / 'index.html'}")
    return _metrics(rows, tables["algorithms"] if len(notes) > 1 else None)


def _run_dataset(
    problem: Problem, vectors: dict[str, pd.DataFrame], plan: RatingsPlan, number: int
) -> list[dict[str, Any]]:
    options = plan.ratings
    outcomes = defaultdict[str, list[Outcome]](list)
    plain = list(problem.splits({}))
    if repeats := sum(split.repeats for split in plain):
        problem.notes.append(
            f"Warning: {repeats:,} of {sum(len(split.answers) for split in plain):,} test rows "
            "repeat a user and an item from training, which flatters the results. To keep each "
            "pair's first row alone, set ratings.drop_repeats to true."
        )
    log.info("\n".join([f"{problem.name}: {len(problem.rows):,} ratings.", *problem.notes]))
    # Only `auto` is given the vectors, so that the others' cached runs outlast a new extractor.
    others = [name for name in options.algorithms if not (vectors and name == "auto")]
    work = [(split, others) for split in plain]
    work += [(split, ["auto"]) for split in problem.splits(vectors) if vectors]
    for split, names in work:
        for name, outcome in run_all(split, names, options, plan.versions, read_cluster()):
            outcomes[name].append(outcome)
            said = f"{outcome.status}, {outcome.cause}"
            if outcome.log:
                file = paths.RATINGS_REPORT / f"logs/{number}-{name}.log"
                write_text(file, outcome.log)
                said += f". See {file}"
            log.info(f"  {name}: {said if outcome.cause else f'RMSE {outcome.rmse:.4f}'}")
    of_mean = [np.sqrt(np.mean((x.answers - x.arrays["ratings"].mean()) ** 2)) for x in plain]
    shared = {"dataset": problem.name, "rmse_of_mean": np.mean(of_mean), "rmse": None, "mae": None}
    return [shared | {"algorithm": x} | ranks.combined(outcomes[x]) for x in options.algorithms]


def _vectors(source: Source, problem: Problem, plan: RatingsPlan) -> dict[str, pd.DataFrame]:
    """If `dvc repro` has made features of this data. They are made again, through the cache,
    because the stores on disk may be an earlier extractor's."""
    existed = any(paths.FEATURES.glob("*.parquet")) and paths.ITEMS.exists()
    write_json(paths.RATINGS_FEATURES, {"existed": existed, "came_later": plan.features_came_later})
    if not existed or not plan.prepare or not plan.requests:
        return {}
    pairs = read_table(paths.PREPARED / "interactions.parquet", ["user_id", "item_id"])
    if 2 * len(pairs.merge(problem.rows[["user_id", "item_id"]].drop_duplicates())) < len(pairs):
        problem.notes.append(f"auto uses no vectors: {paths.FEATURES} was made from other data.")
        return {}
    shop = source.load()
    filters = plan.prepare.filters
    found = {}
    try:
        kept = filtered(shop, filters)
    except UserError as error:  # Under `protocol: auto`, the other stages have looser filters.
        problem.notes.append(f"auto uses no vectors. {error}")
        return {}
    for request in plan.requests:
        modality = request.modality
        # For the same reason, a file may lack items that these filters keep.
        impute = filters.missing != "drop" or bool(request.file)
        features = Features(
            request=request,
            ids=kept.items,
            inputs=inputs_of(kept, modality, plan.prepare.modalities[modality], filters),
            row_ids=shop.item_order(),
            impute=impute,
            download=plan.download,
            cluster=read_cluster(),
        )
        found[modality] = features.frame()
        count = len(found[modality])
        problem.notes.append(f"auto uses {request.name}'s {modality} vectors of {count:,} items.")
    return found


def _label(source: SourceOptions) -> str:
    if source.name == "local":
        return "/".join(Path(source.interactions or "").parts[-2:])
    return "demo (synthetic)" if source.name == "demo" else source.name


def _metrics(rows: list[dict[str, Any]], averages: pd.DataFrame | None) -> dict[str, Any]:
    """Errors on the project's own dataset, and with further datasets the average rank."""
    metrics: dict[str, Any] = {}
    for row in rows:
        keys = ("rmse", "mae") if row["status"] == "ok" else ("status", "cause")
        values = {key: round(row[key], 5) if row["status"] == "ok" else row[key] for key in keys}
        metrics.setdefault(row["algorithm"], values)
    for row in [] if averages is None else averages.to_dict("records"):
        metrics[row["algorithm"]]["average_rank"] = round(row["average rank"], 5)
    return metrics
