"""Fit one model for each seed, and write every user's list. Never opens the test rows."""

import resource
import statistics
import sys
from collections.abc import Iterator
from functools import partial

import pandas as pd
import torch
from tabulate import tabulate
from tqdm import tqdm

from pipeline.datasets.catalogue import Catalogue
from pipeline.kernels.backend import choose_device
from pipeline.models import model_class
from pipeline.models.common.content import Content
from pipeline.serving.recommender import Recommender
from pipeline.stages import paths
from pipeline.stages.inputs import read_catalogue, read_features, read_part
from pipeline.stages.plans import TrainPlan, plan_file
from pipeline.store.files import digest, file_digest, read_json, write_json
from pipeline.store.tables import write_csv, write_table
from pipeline.training.content import build_content
from pipeline.training.fitting import build_job, fit_model
from pipeline.training.loop import Epoch, Fit, Job, Trial
from pipeline.training.options import ContentOptions, TuningOptions
from pipeline.training.stopwatch import stopwatch


def run(name: str) -> None:
    plan, kind = TrainPlan.read(f"train/{name}"), model_class(name)
    train, held_out = read_part("train"), read_part("validation")
    device, catalogue = (
        choose_device(plan.device),
        read_catalogue(train, plan.cold_users, plan.cold_items),
    )
    content = read_content(name, catalogue, device)
    unseen = plan.only_unseen_items
    job = build_job(kind, catalogue, train, held_out, content, device, plan.training, unseen)
    seen = catalogue.matrix(pd.concat([train, held_out]) if plan.mask_validation else train)
    unlisted = torch.tensor(seen.sum(0) > 0) if unseen else None

    fits = []
    with stopwatch() as elapsed:
        for repeat, fitted in enumerate(_fits(name, plan, job)):
            settings, history = fitted.config.model_dump(mode="json"), job.data.history
            model = Recommender(
                name,
                settings,
                fitted.best_epoch,
                fitted.scorer,
                catalogue,
                history,
                seen,
                {},
                unlisted,
            )
            lists = model.recommend(k=plan.list_length).drop(columns="title")
            write_table(paths.recommendations(name, repeat), lists, "recommendations")
            if repeat == 0:
                model.save(paths.model(name))
                _explain(name, fitted)
            print(f"{name}: validation {plan.training.metric} {fitted.validation:.2f}")
            fits.append(fitted)
    _record(name, plan, job, fits, elapsed.seconds)


def read_content(name: str, catalogue: Catalogue, device: torch.device) -> Content:
    if not model_class(name).uses_content:
        return Content()
    options = ContentOptions.parse(read_json(paths.content(name))["options"])
    return build_content(read_features(catalogue), options, device)


def _fits(name: str, plan: TrainPlan, job: Job) -> Iterator[Fit]:
    """One for each seed that matters. The others keep the settings that the first one tuned."""
    parts = ("train", "validation", "users", "items")
    inputs = [plan_file(f"train/{name}"), paths.content(name)]
    inputs += [paths.SPLIT / f"{part}.parquet" for part in parts]
    identity = digest([name, *map(file_digest, inputs)])
    settings, tuning = plan.settings, plan.tuning
    for seed in plan.seeds if job.kind.uses_seed else plan.seeds[:1]:
        with tqdm(desc=f"{name}, seed {seed}", total=plan.training.epochs, delay=0.5) as bar:
            show = partial(_show, bar)
            fitted = fit_model(
                job, settings, seed, tuning, plan.search_space, identity, _announce, show
            )
        yield fitted
        settings, tuning = fitted.config.model_dump(), TuningOptions()


def _explain(name: str, fitted: Fit) -> None:
    if fitted.trials:
        rows = [
            {**t.settings, "state": t.state, "validation": t.validation, "seconds": t.seconds}
            for t in fitted.trials
        ]
        write_csv(paths.RUNS / name / "trials.csv", pd.DataFrame(rows))
        chosen = fitted.config.model_dump()
        print(f"{name} chose: {' + '.join(chosen['members']) if name == 'auto' else chosen}")
    if fitted.contributions:
        write_csv(paths.RUNS / name / "contributions.csv", pd.DataFrame(fitted.contributions))
        headers = ["expert", "share %", "nDCG@20 lost without"]
        print(tabulate(fitted.contributions, headers, floatfmt=".2f"))


def _announce(trial: Trial) -> None:
    score = "" if trial.validation is None else f", validation {trial.validation:.2f}"
    print(f"Trial {trial.settings}: {trial.state}{score}", flush=True)


def _show(bar: tqdm, epoch: Epoch) -> None:
    if epoch.validation is not None:
        bar.set_postfix(validation=f"{epoch.validation:.2f}", refresh=False)
    bar.update()


def _record(name: str, plan: TrainPlan, job: Job, fits: list[Fit], seconds: float) -> None:
    curve = [
        (name, seed, epoch.number, epoch.loss, epoch.validation)
        for seed, fitted in zip(plan.seeds, fits, strict=False)
        for epoch in fitted.epochs
    ]
    columns = ["model", "seed", "epoch", "loss", "validation"]
    write_csv(paths.RUNS / name / "curve.csv", pd.DataFrame(curve, columns=columns))
    times = [epoch.seconds for fitted in fits for epoch in fitted.epochs]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    record = {
        "settings": fits[0].config.model_dump(mode="json"),
        "device": job.data.device.type,
        "uses_content": bool(job.data.content.modalities),
        "uses_seed": job.kind.uses_seed,
        "scores_unseen_items": job.kind.scores_unseen_items(job.data),
        "validation": [fitted.validation for fitted in fits],
        "best_epoch": [fitted.best_epoch for fitted in fits],
        "cost": {
            "seconds": round(seconds, 3),
            "seconds_per_epoch": round(statistics.median(times), 4) if times else 0,
            "peak_mb": round(peak / (2**20 if sys.platform == "darwin" else 2**10)),
        },
    }
    write_json(paths.RUNS / name / "run.json", record)
