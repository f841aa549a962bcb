"""Fit one model for each seed, and write every user's list. No fit sees the rows that test it."""

import logging
import shutil
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.evaluation.evidence import Ranks
from pipeline.experiment import Experiment, Fitted
from pipeline.models.common.fits import Fit
from pipeline.serving.encoders import Encoder
from pipeline.stages import paths
from pipeline.stages.inputs import read_dataset
from pipeline.stages.plans import ExtractPlan, PreparePlan, TrainPlan, plan_file, read_cluster
from pipeline.store.features import FeatureStore
from pipeline.store.files import (
    cache_folder,
    digest,
    file_digest,
    read_json,
    write_json,
    write_text,
)
from pipeline.store.tables import read_table, write_csv, write_table
from pipeline.training.costs import Cost, metered
from pipeline.training.job import Job
from pipeline.training.options import ContentOptions

log = logging.getLogger(__name__)

_NAMED_EXPERTS = 4


def run(name: str) -> None:
    plan = TrainPlan.read(f"train/{name}")
    if plan.skipped_because:
        log.info(f"{name} is skipped. {plan.skipped_because}")
        write_text(paths.RUNS / name / "README", f"{plan.skipped_because}\n")
        return
    windows = plan.windows
    parts = ["train", "validation", *["earlier_windows"] * (windows > 1)]
    whole = planned_experiment(name, parts)
    inputs = [plan_file(f"train/{name}"), paths.content(name)]
    inputs += [paths.SPLIT / f"{x}.parquet" for x in (*parts, "users", "items")]
    identity, costs = digest([name, *map(file_digest, inputs)]), list[Cost]()
    checkpoints = cache_folder() / "training" / identity[:32]
    whole = replace(whole, checkpoints=None if whole.cluster.address else checkpoints)
    lists: dict[int, list[pd.DataFrame]] = defaultdict(list)

    def finish(_: Job, experiment: Experiment, fitted: Fitted, window: int) -> None:
        is_saved = window == windows and fitted.seed == experiment.options.seeds[0]
        if is_saved:
            encoders = read_encoders(experiment.dataset.features)
            fitted = fitted._replace(model=experiment.with_content(fitted.model, encoders))
        model = experiment.for_test(fitted, name)
        found = model.recommend(k=experiment.options.list_length).drop(columns="title")
        lists[fitted.seed].append(found.assign(window=window) if windows > 1 else found)
        if is_saved:
            model.save(paths.model(name))

    for window in range(1, windows + 1):
        experiment, fits = whole.in_window(window), []
        for fitted in experiment.fit(name, f"{identity} {window}"):
            costs.append(metered(fitted.job, finish, experiment, fitted, window)[1])
            fits.append(fitted)
        costs += fits[-1].costs
        if window == 1:  # The later ones' validation rows are test rows.
            first = fits
            _validation_ranks(name, experiment, fits).write(paths.validation_ranks(name))
    for repeat, frames in enumerate(lists.values()):
        write_table(paths.recommendations(name, repeat), pd.concat(frames), "recommendations")
    _explain(name, first[0].fit)
    _record(name, whole.options.seeds, first[0].job, [x.fit for x in first], costs[::-1])
    shutil.rmtree(checkpoints, ignore_errors=True)


def _validation_ranks(name: str, experiment: Experiment, fits: list[Fitted]) -> Ranks:
    job, catalogue = fits[0].job, fits[0].model.catalogue
    own = Catalogue(catalogue.users[job.validation.held_out.users], catalogue.items)
    found = (job.validation.lists(x.fit.judged or x.fit.scorer) for x in fits)
    lists = [own.to_frame(x.items, x.scores) for x in found]
    rows = experiment.dataset.rows("validation").drop(columns="window", errors="ignore")
    return Ranks.of(
        rows[rows["user_id"].isin(own.users)], {name: lists}, [name] * job.kind.uses_seed
    )


def read_encoders(modalities: Iterable[str]) -> dict[str, Encoder]:
    found = {}
    for m in modalities:
        prepare, request = PreparePlan.read("prepare"), ExtractPlan.read(f"extract_{m}").request
        revision = FeatureStore(paths.features(m)).metadata.get("revision", "")
        inputs = read_table(paths.inputs(m))
        if encoder := Encoder.of(request, revision, prepare.modalities[m], prepare.filters, inputs):
            found[m] = encoder
    return found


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
        tried = {key.split(".")[0] for trial in fitted.trials for key in trial.settings}
        log.info(f"{name} chose: {fitted.config.summary(tried)}")
    if fitted.contributions:
        write_csv(paths.RUNS / name / "contributions.csv", pd.DataFrame(fitted.contributions))
        largest = sorted(fitted.contributions, key=lambda x: -x.share)[:_NAMED_EXPERTS]
        log.info(f"{name} leans on: {'; '.join(f'{x.expert} {x.share:.0f}%' for x in largest)}")


def _record(name: str, seeds: list[int], job: Job, fits: list[Fit], costs: list[Cost]) -> None:
    curve = [
        (name, seed, epoch.number, epoch.loss, epoch.validation)
        for seed, fitted in zip(seeds, fits, strict=False)
        for epoch in fitted.epochs
    ]
    columns = ["model", "seed", "epoch", "loss", "validation"]
    write_csv(paths.RUNS / name / "curve.csv", pd.DataFrame(curve, columns=columns))
    times = [epoch.seconds for fitted in fits for epoch in fitted.epochs]
    reads_content = bool(job.data.content.modalities) and job.kind.reads_content(fits[0].config)
    record = {
        "settings": fits[0].config.model_dump(mode="json"),
        "device": costs[0].device,
        "uses_content": reads_content,
        "needs_content": job.kind.uses_content and job.kind.needs_content,
        "effort": job.kind.effort,
        "uses_seed": job.kind.uses_seed,
        "scores_unseen_items": reads_content and job.kind.scores_unseen_items(job.data),
        "validation": [fitted.validation for fitted in fits],
        "best_epoch": [fitted.best_epoch for fitted in fits],
        "cost": {
            "seconds": round(sum(cost.seconds for cost in costs), 3),
            "seconds_per_epoch": round(statistics.median(times), 4) if times else 0,
            "peak_mb": max(cost.peak_mb for cost in costs),
        },
    }
    write_json(paths.RUNS / name / "run.json", record)
