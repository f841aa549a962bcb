"""Fit one model for each seed, and write every user's list. Never opens the test rows."""

import logging
import statistics
from collections.abc import Iterable

import pandas as pd
from tabulate import tabulate

from pipeline.datasets.catalogue import Catalogue
from pipeline.evaluation.evidence import Ranks
from pipeline.experiment import Experiment
from pipeline.models.common.fits import Fit
from pipeline.serving.recommender import Recommender
from pipeline.stages import paths
from pipeline.stages.inputs import read_dataset
from pipeline.stages.plans import TrainPlan, plan_file, read_cluster
from pipeline.store.files import digest, file_digest, read_json, write_json
from pipeline.store.tables import write_csv, write_table
from pipeline.training.costs import Cost, metered
from pipeline.training.job import Job
from pipeline.training.options import ContentOptions

log = logging.getLogger(__name__)


def run(name: str) -> None:
    experiment = planned_experiment(name, ("train", "validation"))
    inputs = [plan_file(f"train/{name}"), paths.content(name)]
    inputs += [paths.SPLIT / f"{x}.parquet" for x in ("train", "validation", "users", "items")]
    identity, length = digest([name, *map(file_digest, inputs)]), experiment.options.list_length

    def write_lists(_: Job, model: Recommender, repeat: int) -> None:
        lists = model.recommend(k=length).drop(columns="title")
        write_table(paths.recommendations(name, repeat), lists, "recommendations")
        if repeat == 0:
            model.save(paths.model(name))

    fits, listing, lists, catalogue = [], [], [], experiment.known.catalogue
    for repeat, fitted in enumerate(experiment.fit(name, identity)):
        listing.append(metered(fitted.job, write_lists, fitted.model, repeat)[1])
        fits.append(fitted.fit)
        validation = fitted.job.validation
        found = validation.lists(fitted.fit.judged or fitted.fit.scorer)
        own = Catalogue(catalogue.users[validation.held_out.users], catalogue.items)
        lists.append(own.to_frame(found.items, found.scores))
    rows = experiment.known.rows("validation")
    seeded = [name] * fitted.job.kind.uses_seed
    ranks = Ranks.of(rows[rows["user_id"].isin(catalogue.users)], {name: lists}, seeded)
    ranks.write(paths.validation_ranks(name))
    _explain(name, fits[0])
    _record(name, experiment.options.seeds, fitted.job, fits, fitted.costs + listing)


def planned_experiment(name: str, parts: Iterable[str]) -> Experiment:
    plan, content = TrainPlan.read(f"train/{name}"), read_json(paths.content(name))
    options = ContentOptions.parse(content.get("options", {}))
    return Experiment(
        read_dataset(parts, content.get("features", [])), plan, options, read_cluster()
    )


def _explain(name: str, fitted: Fit) -> None:
    if fitted.trials:
        rows = [
            {**t.settings, "state": t.state, "validation": t.validation, "seconds": t.seconds}
            for t in fitted.trials
        ]
        write_csv(paths.RUNS / name / "trials.csv", pd.DataFrame(rows))
        log.info(f"{name} chose: {fitted.config.summary()}")
    if fitted.contributions:
        write_csv(paths.RUNS / name / "contributions.csv", pd.DataFrame(fitted.contributions))
        headers = ["expert", "share %", "nDCG@20 lost without"]
        log.info(tabulate(fitted.contributions, headers, floatfmt=".2f"))


def _record(name: str, seeds: list[int], job: Job, fits: list[Fit], costs: list[Cost]) -> None:
    curve = [
        (name, seed, epoch.number, epoch.loss, epoch.validation)
        for seed, fitted in zip(seeds, fits, strict=False)
        for epoch in fitted.epochs
    ]
    columns = ["model", "seed", "epoch", "loss", "validation"]
    write_csv(paths.RUNS / name / "curve.csv", pd.DataFrame(curve, columns=columns))
    times = [epoch.seconds for fitted in fits for epoch in fitted.epochs]
    record = {
        "settings": fits[0].config.model_dump(mode="json"),
        "device": costs[0].device,
        "uses_content": bool(job.data.content.modalities),
        "needs_content": job.kind.uses_content and job.kind.needs_content,
        "effort": job.kind.effort,
        "uses_seed": job.kind.uses_seed,
        "scores_unseen_items": job.kind.scores_unseen_items(job.data),
        "validation": [fitted.validation for fitted in fits],
        "best_epoch": [fitted.best_epoch for fitted in fits],
        "cost": {
            "seconds": round(sum(cost.seconds for cost in costs), 3),
            "seconds_per_epoch": round(statistics.median(times), 4) if times else 0,
            "peak_mb": max(cost.peak_mb for cost in costs),
        },
    }
    write_json(paths.RUNS / name / "run.json", record)
