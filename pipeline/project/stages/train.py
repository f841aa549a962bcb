"""Measure one model's options, and write every user's list. No fit sees the rows that test it."""

import logging
import shutil
import statistics
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pipeline.datasets.preparing.split import Split
from pipeline.evaluation.measuring import (
    Measured,
    for_test,
    measure,
    smaller_sets,
    validation_ranks,
)
from pipeline.extractors.extraction import learns
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.models.common.fits import Fit
from pipeline.project import paths
from pipeline.project.stages.inputs import read_known, read_part
from pipeline.project.stages.plans import ModelContent, Stored, TrainPlan, plan_file, read_cluster
from pipeline.saved.encoders import Encoder
from pipeline.store.features import FeatureStore
from pipeline.store.files import (
    cache_folder,
    digest,
    file_digest,
    files_under,
    read_json,
    write_json,
    write_text,
)
from pipeline.store.tables import read_table, write_csv, write_table
from pipeline.training.costs import Cost, metered
from pipeline.training.fitting import Fitted, stopped_early
from pipeline.training.job import Job
from pipeline.training.recipe import Recipe
from pipeline.training.vectors import Vectors
from pipeline.training.workshop import Workshop

log = logging.getLogger(__name__)
_NAMED_EXPERTS = 4
# A user's settings or a user's model may count on every modality.
_NEEDS_MORE = (UserError, LookupError, ValueError, RuntimeError, AssertionError)


def run(model: str) -> None:
    plan = TrainPlan.read(f"train/{model}")
    if plan.skipped_because:
        _skip(model, plan.skipped_because)
        return
    content = ModelContent.parse(read_json(paths.content(model)))
    kind = MODELS.load(model)
    if kind.uses_content and kind.needs_content and not content.stored:
        _skip(model, "It needs item features, and no encoder beat noise in the race.")
        return
    split = read_known()
    encodings = {m: x.encoding for m, x in content.stored.items()}
    recipe = plan.recipe.model_copy(update={"encodings": encodings, "content": content.options})
    vectors = {m: _vectors(m, x, split) for m, x in content.stored.items()}

    learnt_from = [plan_file(f"train/{model}"), paths.content(model), *files_under(paths.KNOWN)]
    identity = digest([*map(file_digest, learnt_from)])
    checkpoints = cache_folder() / "training" / identity[:32]
    cluster = read_cluster()

    def measured(name: str, own: Recipe) -> _Measurement:
        workshop = Workshop(
            cluster=cluster,
            checkpoints=None if cluster.address else checkpoints,
            identity=f"{identity} {name}",
            label=name,
        )
        return _Measurement(name, plan, own, split, vectors, workshop)

    measured(model, recipe).write()
    for modalities in smaller_sets(recipe):
        name = paths.option(model, modalities)
        try:
            smaller = measured(name, recipe.only(modalities))
        except _NEEDS_MORE as error:
            log.warning(f"{name} is no option, because it cannot be fitted: {error}")
        else:
            smaller.write()
            del smaller  # Or two fitted models would be in memory at once.
    shutil.rmtree(checkpoints, ignore_errors=True)


def _skip(model: str, cause: str) -> None:
    log.info(f"{model} is skipped. {cause}")
    write_text(paths.RUNS / model / "README", f"{cause}\n")


def _vectors(modality: str, stored: Stored, split: Split) -> Vectors:
    store = FeatureStore(paths.features(modality))
    ids = store.ids[: stored.items]
    file = paths.inputs(modality)
    inputs = read_table(file) if file.as_posix() in stored.files else None
    encoder = Encoder.of(stored.encoding, store.metadata.get("revision", ""), inputs)
    learns_again = encoder and learns(stored.encoding.request) and split.shop.fixed_items is None
    table = pd.DataFrame(store.vectors(ids), ids, copy=False)
    return Vectors(table, encoder, learnt_from=inputs if learns_again else None)


class _Measurement:
    """One option, fitted for each window and seed."""

    def __init__(
        self,
        name: str,
        plan: TrainPlan,
        recipe: Recipe,
        split: Split,
        vectors: Mapping[str, Vectors],
        workshop: Workshop,
    ) -> None:
        self._name = name
        self._plan = plan
        self._windows = split.windows
        self._users = pd.Index(read_part("users")["user_id"])
        self._lists: dict[Path, list[pd.DataFrame]] = defaultdict(list)
        self._costs: list[Cost] = []
        self._fits: list[Fitted] = []
        for measured in measure(split, recipe, plan.seeds, vectors, workshop):
            self._costs += measured.chosen.costs
            if split.catches_up:
                self._costs += measured.tested.costs
            self._costs.append(metered(measured.tested.job, self._list, measured)[1])
            if measured.window == 1:  # The later ones' validation rows are test rows.
                self._fits.append(measured.chosen)

    def _list(self, _: Job, measured: Measured) -> None:
        tested = measured.tested
        repeat = self._plan.seeds.index(tested.recipe.seed)
        if repeat == 0 and measured.window == self._windows:
            model = self._saved = for_test(tested.model, tested.recipe, self._users)
        else:
            model = for_test(tested.lister, tested.recipe, self._users)
        rules = {paths.recommendations(self._name, repeat): model.repeats}
        if model.repeats:
            rules[paths.discoveries(self._name, repeat)] = False
        for file, repeats in rules.items():
            found = model.recommend(k=self._plan.list_length, repeats=repeats).drop(columns="title")
            if self._windows > 1:
                found = found.assign(window=measured.window)
            self._lists[file].append(found)

    def write(self) -> None:
        name = self._name
        self._saved.save(paths.model(name))
        validation_ranks(name, self._fits).write(paths.validation_ranks(name))
        for file, frames in self._lists.items():
            write_table(file, pd.concat(frames), "recommendations")
        _explain(name, self._fits[0].result)
        _write_curve(name, self._fits)
        _record(name, self._fits, self._costs)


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
        (name, fitted.recipe.seed, epoch.number, epoch.loss, epoch.validation)
        for fitted in fits
        for epoch in fitted.result.epochs
    ]
    columns = ["model", "seed", "epoch", "loss", "validation"]
    write_csv(paths.RUNS / name / "curve.csv", pd.DataFrame(curve, columns=columns))


def _record(name: str, fits: list[Fitted], costs: list[Cost]) -> None:
    recipe = fits[0].recipe
    job = fits[0].job
    times = [epoch.cost_seconds for fitted in fits for epoch in fitted.result.epochs]
    reads_content = bool(recipe.encodings)
    record = {
        "model": recipe.model,
        "modalities": list(recipe.encodings),
        "settings": recipe.settings,
        "device": costs[-1].device,
        "uses_content": reads_content,
        "needs_content": job.kind.uses_content and job.kind.needs_content,
        "effort": job.kind.effort,
        "relates_items": job.kind.relates_items,
        "uses_seed": job.kind.uses_seed,
        "scores_unseen_items": reads_content and job.kind.scores_unseen_items(job.data),
        "validation": [fitted.result.validation for fitted in fits],
        "stopped_early": stopped_early(behind) if (behind := fits[0].result.behind) else None,
        "best_epoch": [fitted.result.best_epoch for fitted in fits],
        "best_epoch_was_last": any(0 < len(x.result.epochs) == x.result.best_epoch for x in fits),
        "cost": {
            "seconds": round(sum(cost.seconds for cost in costs), 3),
            "seconds_per_epoch": round(statistics.median(times), 4) if times else 0,
            "peak_mb": max(cost.peak_mb for cost in costs),
        },
    }
    write_json(paths.RUNS / name / "run.json", record)
