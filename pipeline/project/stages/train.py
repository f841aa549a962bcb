"""Fit one model's options, and write every user's list. No fit sees the rows that test it."""

import logging
import shutil
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.evaluation.evidence import Ranks
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.models.common.fits import Fit
from pipeline.project import paths
from pipeline.project.stages.fitting import planned_experiment, read_shop
from pipeline.project.stages.plans import TrainPlan, plan_file
from pipeline.store.files import (
    cache_folder,
    digest,
    file_digest,
    write_json,
    write_text,
)
from pipeline.store.tables import write_csv, write_table
from pipeline.training.costs import Cost, metered
from pipeline.training.experiment import Experiment, Fitted
from pipeline.training.job import Job

log = logging.getLogger(__name__)

_NAMED_EXPERTS = 4
# A user's settings or a user's model may count on every modality.
_NEEDS_MORE = (UserError, LookupError, ValueError, RuntimeError, AssertionError)


def run(model: str) -> None:
    plan = TrainPlan.read(f"train/{model}")
    if plan.skipped_because:
        _skip(model, plan.skipped_because)
        return
    parts = ["train", "validation"]
    if plan.windows > 1:
        parts.append("earlier_windows")
    inputs = [plan_file(f"train/{model}"), paths.content(model)]
    inputs += [paths.SPLIT / f"{x}.parquet" for x in (*parts, "users", "items")]
    inputs += [paths.CONTEXT, paths.GUESTS]
    identity = digest([model, *map(file_digest, inputs)])
    checkpoints = cache_folder() / "training" / identity[:32]
    experiment = planned_experiment(model, parts)
    kind = MODELS.load(model)
    if kind.uses_content and kind.needs_content and not experiment.dataset.features:
        _skip(model, "It needs item features, and no encoder beat noise in the race.")
        return
    if not experiment.cluster.address:
        experiment = replace(experiment, checkpoints=checkpoints)
    _Measurement(experiment, model, model, identity).write()
    for modalities in experiment.smaller_sets(model):
        name = paths.option(model, modalities)
        try:
            smaller = _Measurement(experiment.only(modalities), model, name, f"{identity} {name}")
        except _NEEDS_MORE as error:
            log.warning(f"{name} is no option, because it cannot be fitted: {error}")
        else:
            smaller.write()
            del smaller  # Or two fitted models would be in memory at once.
    shutil.rmtree(checkpoints, ignore_errors=True)


def _skip(model: str, cause: str) -> None:
    log.info(f"{model} is skipped. {cause}")
    write_text(paths.RUNS / model / "README", f"{cause}\n")


class _Measurement:
    """One option, fitted for each window and seed."""

    def __init__(self, whole: Experiment, model: str, name: str, identity: str) -> None:
        self._whole = whole
        self._model = model
        self._name = name
        self._lists: dict[Path, list[pd.DataFrame]] = defaultdict(list)
        self._costs: list[Cost] = []
        for window in range(1, whole.options.windows + 1):
            experiment = whole.in_window(window)
            fits = []
            for fitted in experiment.fit(model, f"{identity} {window}", label=name):
                self._costs.append(metered(fitted.job, self._finish, experiment, fitted, window)[1])
                fits.append(fitted)
            self._costs += fits[-1].costs
            if window == 1:  # The later ones' validation rows are test rows.
                self._fits = fits
                self._validation = _validation_ranks(name, experiment, fits)

    def _finish(self, _: Job, experiment: Experiment, fitted: Fitted, window: int) -> None:
        options = experiment.options
        is_saved = window == options.windows and fitted.seed == options.seeds[0]
        if is_saved:
            shop = read_shop(experiment.dataset.features)
            model = experiment.to_save(fitted.model, self._model, shop, "before the test")
            self._saved = model
        else:
            model = experiment.for_test(fitted.model, self._model, fitted.seed)
        repeat = options.seeds.index(fitted.seed)
        rules = {paths.recommendations(self._name, repeat): options.repeats}
        if options.repeats:
            rules[paths.discoveries(self._name, repeat)] = False
        for file, repeats in rules.items():
            found = model.recommend(k=options.list_length, repeats=repeats).drop(columns="title")
            if options.windows > 1:
                found = found.assign(window=window)
            self._lists[file].append(found)

    def write(self) -> None:
        name = self._name
        self._saved.save(paths.model(name))
        self._validation.write(paths.validation_ranks(name))
        for file, frames in self._lists.items():
            write_table(file, pd.concat(frames), "recommendations")
        _explain(name, self._fits[0].fit)
        _write_curve(name, self._fits)
        modalities = list(self._whole.dataset.features)
        _record(name, self._model, modalities, self._fits, self._costs)


def _validation_ranks(name: str, experiment: Experiment, fits: list[Fitted]) -> Ranks:
    job = fits[0].job
    catalogue = fits[0].model.catalogue
    own = Catalogue(catalogue.users[job.validation.held_out.users], catalogue.items)
    found = (job.validation.lists(x.fit.judged or x.fit.scorer) for x in fits)
    lists = [own.to_frame(x.items, x.scores) for x in found]
    rows = experiment.dataset.rows("validation").drop(columns="window", errors="ignore")
    seeded = [name] if job.kind.uses_seed else []
    return Ranks.of(rows[rows["user_id"].isin(own.users)], {name: lists}, seeded)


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


def _write_curve(name: str, fits: list[Fitted]) -> None:
    curve = [
        (name, fitted.seed, epoch.number, epoch.loss, epoch.validation)
        for fitted in fits
        for epoch in fitted.fit.epochs
    ]
    columns = ["model", "seed", "epoch", "loss", "validation"]
    write_csv(paths.RUNS / name / "curve.csv", pd.DataFrame(curve, columns=columns))


def _record(
    name: str, model: str, modalities: Sequence[str], fits: list[Fitted], costs: list[Cost]
) -> None:
    job = fits[0].job
    config = fits[0].fit.config
    times = [epoch.cost_seconds for fitted in fits for epoch in fitted.fit.epochs]
    reads_content = bool(job.data.content.modalities) and job.kind.reads_content(config)
    record = {
        "model": model,
        "modalities": list(modalities) if reads_content else [],
        "settings": config.model_dump(mode="json"),
        "device": costs[-1].device,
        "uses_content": reads_content,
        "needs_content": job.kind.uses_content and job.kind.needs_content,
        "effort": job.kind.effort,
        "relates_items": job.kind.relates_items,
        "uses_seed": job.kind.uses_seed,
        "scores_unseen_items": reads_content and job.kind.scores_unseen_items(job.data),
        "validation": [fitted.fit.validation for fitted in fits],
        "best_epoch": [fitted.fit.best_epoch for fitted in fits],
        "cost": {
            "seconds": round(sum(cost.seconds for cost in costs), 3),
            "seconds_per_epoch": round(statistics.median(times), 4) if times else 0,
            "peak_mb": max(cost.peak_mb for cost in costs),
        },
    }
    write_json(paths.RUNS / name / "run.json", record)
