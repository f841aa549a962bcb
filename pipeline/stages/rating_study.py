"""Run the listed rating algorithms on each dataset, and report."""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from pipeline.datasets import sources
from pipeline.datasets.options import SourceOptions
from pipeline.extractors.catalogue import MODALITIES
from pipeline.ratings import ranks
from pipeline.ratings.problem import Problem
from pipeline.ratings.runs import Outcome, run_all
from pipeline.report.formats import as_cell
from pipeline.report.ratings import as_rows, write_rating_report
from pipeline.stages import paths
from pipeline.stages.plans import RatingsPlan, read_cluster
from pipeline.store.features import FeatureStore
from pipeline.store.files import write_text
from pipeline.store.tables import read_table


def run_study(plan: RatingsPlan) -> dict[str, Any]:
    """Gives the content of ratings.json."""
    rows: list[dict[str, Any]] = []
    notes: dict[str, list[str]] = {}
    for number, source in enumerate(plan.sources, 1):
        name = _label(source)
        with tempfile.TemporaryDirectory() as scratch:
            raw = sources.load(source, plan.download, Path(scratch), for_ratings=True)
        problem = Problem(f"{name} ({number})" if name in notes else name, raw, plan.ratings)
        rows += _run_dataset(problem, plan, number)
        notes[problem.name] = problem.notes
    tables = ranks.tables(pd.DataFrame(rows))
    write_rating_report(paths.RATINGS_REPORT, tables, notes)
    shown = tables["algorithms"] if len(notes) > 1 else tables["ranks"].drop(columns="cause")
    cells = [{key: as_cell(x) for key, x in row.items()} for row in as_rows(shown)]
    print(tabulate(cells, "keys", disable_numparse=True))
    print(f"Report: {paths.RATINGS_REPORT / 'index.html'}")
    return _metrics(rows, tables["algorithms"] if len(notes) > 1 else None)


def _run_dataset(problem: Problem, plan: RatingsPlan, number: int) -> list[dict[str, Any]]:
    options, outcomes = plan.ratings, defaultdict[str, list[Outcome]](list)
    stores = _feature_stores(problem) if options.features and "auto" in options.algorithms else {}
    plain = list(problem.splits({}))
    if repeats := sum(split.repeats for split in plain):
        problem.notes.append(
            f"Warning: {repeats:,} of {sum(len(split.answers) for split in plain):,} test rows "
            "repeat a user and an item from training, which flatters the results. To keep each "
            "pair's first row alone, set ratings.drop_repeats to true."
        )
    print(f"{problem.name}: {len(problem.rows):,} ratings.", *problem.notes, sep="\n")
    # Only `auto` is given the vectors, so that the others' cached runs outlast a new extractor.
    others = [name for name in options.algorithms if not (stores and name == "auto")]
    work = [(split, others) for split in plain]
    work += [(split, ["auto"]) for split in problem.splits(stores) if stores]
    for split, names in work:
        for name, outcome in run_all(split, names, options, plan.versions, read_cluster()):
            outcomes[name].append(outcome)
            said = f"{outcome.status}, {outcome.cause}"
            if outcome.log:
                write_text(log := paths.RATINGS_REPORT / f"logs/{number}-{name}.log", outcome.log)
                said += f". See {log}"
            print(f"  {name}: {said if outcome.cause else f'RMSE {outcome.rmse:.4f}'}", flush=True)
    of_mean = [np.sqrt(np.mean((x.answers - x.arrays["ratings"].mean()) ** 2)) for x in plain]
    shared = {"dataset": problem.name, "rmse_of_mean": np.mean(of_mean), "rmse": None, "mae": None}
    return [shared | {"algorithm": x} | ranks.combined(outcomes[x]) for x in options.algorithms]


def _feature_stores(problem: Problem) -> dict[str, FeatureStore]:
    """Those of the last `dvc repro`, if it ran on this dataset: another's ids may look alike."""
    found = {m: FeatureStore(paths.features(m)) for m in MODALITIES if paths.features(m).exists()}
    stores: dict[str, FeatureStore] = {m: store for m, store in found.items() if len(store.ids)}
    if not stores or not (paths.PREPARED / "items.parquet").exists():
        return {}
    pairs = read_table(paths.PREPARED / "interactions.parquet", ["user_id", "item_id"])
    items = read_table(paths.PREPARED / "items.parquet", ["item_id"])["item_id"]
    shared = pairs.merge(problem.rows[["user_id", "item_id"]].drop_duplicates())
    if len(shared) < len(pairs) or not all(x.ids.isin(items).all() for x in stores.values()):
        problem.notes.append(f"auto leaves out {paths.FEATURES}, which was made from other data.")
        return {}
    for modality, store in stores.items():
        extractor, count = store.metadata["extractor"], len(store.ids)
        problem.notes.append(f"auto uses {extractor}'s {modality} vectors of {count:,} items.")
    return stores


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
