"""Fit one model for each seed, and write every user's list. Never opens the test rows."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
import torch
from tabulate import tabulate
from tqdm import tqdm

from pipeline.cluster.pool import Pool
from pipeline.datasets.catalogue import Catalogue
from pipeline.kernels.backend import choose_device
from pipeline.models import model_class
from pipeline.models.common.base import DirectModel
from pipeline.models.common.content import Content
from pipeline.serving.recommender import Recommender
from pipeline.stages import paths
from pipeline.stages.inputs import read_catalogue, read_features, read_part
from pipeline.stages.plans import TrainPlan, plan_file, read_cluster
from pipeline.store.files import digest, file_digest, read_json, write_json
from pipeline.store.tables import write_csv, write_table
from pipeline.training.content import build_content
from pipeline.training.costs import Cost, MeteredPool, metered
from pipeline.training.fitting import build_job, fit_seeds
from pipeline.training.loop import Epoch, Fit, Job, Trial
from pipeline.training.options import ContentOptions


def run(name: str) -> None:
    plan = TrainPlan.read(f"train/{name}")
    train, held_out = read_part("train"), read_part("validation")
    catalogue = read_catalogue(train, plan.cold_users, plan.cold_items)
    build = partial(_job, name, plan, catalogue, train, held_out, content_maker(name, catalogue))
    wants_gpu = plan.device != "cpu" and not issubclass(model_class(name), DirectModel)
    jobs = MeteredPool(read_cluster().pool(build, wants_gpu))
    seen = catalogue.matrix(pd.concat([train, held_out]) if plan.mask_validation else train)
    unlisted = torch.tensor(seen.sum(0) > 0) if plan.only_unseen_items else None

    def write_lists(job: Job, fitted: Fit, repeat: int) -> None:
        chosen = fitted.config.model_dump(mode="json"), fitted.best_epoch, fitted.scorer
        model = Recommender(name, *chosen, catalogue, job.data.history, seen, {}, unlisted)
        lists = model.recommend(k=plan.list_length).drop(columns="title")
        write_table(paths.recommendations(name, repeat), lists, "recommendations")
        if repeat == 0:
            model.save(paths.model(name))
            _explain(name, fitted)

    fits, listing = [], []
    for repeat, fitted in enumerate(_fits(name, plan, jobs)):
        listing.append(metered(jobs.state, write_lists, fitted, repeat)[1])
        tqdm.write(f"{name}: validation {plan.training.metric} {fitted.validation:.2f}")
        fits.append(fitted)
    _record(name, plan, jobs.state, fits, jobs.costs + listing)


def content_maker(name: str, catalogue: Catalogue) -> Callable[[torch.device], Content]:
    """It holds all that it needs, so that it works on a machine without these files."""
    if not model_class(name).uses_content:
        return lambda device: Content()
    options = ContentOptions.parse(read_json(paths.content(name))["options"])
    return partial(build_content, read_features(catalogue), options)


def _job(
    name: str,
    plan: TrainPlan,
    catalogue: Catalogue,
    train: pd.DataFrame,
    held_out: pd.DataFrame,
    content: Callable[[torch.device], Content],
) -> Job:
    device, options = choose_device(plan.device), (plan.training, plan.only_unseen_items)
    kind = model_class(name)
    return build_job(kind, catalogue, train, held_out, content(device), device, *options)


def _fits(name: str, plan: TrainPlan, jobs: Pool[Job]) -> Iterator[Fit]:
    """One for each seed that matters."""
    parts = ("train", "validation", "users", "items")
    inputs = [plan_file(f"train/{name}"), paths.content(name)]
    inputs += [paths.SPLIT / f"{part}.parquet" for part in parts]
    identity = digest([name, *map(file_digest, inputs)])
    seeds = plan.seeds if model_class(name).uses_seed else plan.seeds[:1]
    search = plan.tuning, plan.search_space, identity, _announce
    with tqdm(desc=name, total=plan.training.epochs, delay=0.5) as bar:
        watch = (lambda epoch: None) if jobs.is_remote else partial(_show, bar)
        yield from fit_seeds(jobs, plan.settings, seeds, *search, watch)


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
    bar.update(epoch.number - bar.n)


def _record(name: str, plan: TrainPlan, job: Job, fits: list[Fit], costs: list[Cost]) -> None:
    curve = [
        (name, seed, epoch.number, epoch.loss, epoch.validation)
        for seed, fitted in zip(plan.seeds, fits, strict=False)
        for epoch in fitted.epochs
    ]
    columns = ["model", "seed", "epoch", "loss", "validation"]
    write_csv(paths.RUNS / name / "curve.csv", pd.DataFrame(curve, columns=columns))
    times = [epoch.seconds for fitted in fits for epoch in fitted.epochs]
    record = {
        "settings": fits[0].config.model_dump(mode="json"),
        "device": costs[0].device,
        "uses_content": bool(job.data.content.modalities),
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
