"""Fit one kind of model for several seeds, after the first has made its choices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pipeline.cluster.pool import Pool
from pipeline.models.common.base import LoopModel, SearchingModel
from pipeline.models.common.fits import Announcer, Fit
from pipeline.settings import Space
from pipeline.training.baselines import far_ahead
from pipeline.training.climbing import climb
from pipeline.training.job import Job, ignore
from pipeline.training.loop import Watcher
from pipeline.training.options import TuningOptions
from pipeline.training.tuning import Search


def fit_seeds(
    jobs: Pool[Job],
    settings: dict[str, Any],
    seeds: Sequence[int],
    tuning: TuningOptions,
    space: Space | None = None,
    identity: str | None = None,
    watch: Watcher = ignore,
    announce: Announcer = ignore,
    may_stop_early: bool = False,
) -> Iterator[Fit]:
    """One fit for each seed. If the first seed searches, the others keep what it chose.

    `identity` names the data and code, so that trials can be journalled and resumed.
    """
    job = jobs.state
    searched = None
    space = job.space(settings) if space is None else space
    if may_stop_early and issubclass(job.kind, LoopModel):
        first = jobs.submit(_judged, settings, seeds[0], watch)()
        if first.behind:
            yield first
            return
        searched = first
    if issubclass(job.kind, SearchingModel):
        settings = {"seconds": tuning.seconds} | settings
        searched = jobs.submit(Job.fit, settings, seeds[0], watch, announce)()
    elif tuning.method != "none" and space:
        searched = Search(jobs, settings, tuning, seeds[0], identity, announce).run(space)
    elif tuning.quick and job.kind.choices(job.data):
        searched = jobs.submit(climb, settings, seeds[0], searched)()
    if searched:
        yield searched
        settings = searched.config.model_dump()
        seeds = seeds[1:]
    for pending in jobs.ahead(jobs.submit(Job.fit, settings, seed, watch) for seed in seeds):
        yield pending()


def _judged(job: Job, settings: dict[str, Any], seed: int, watch: Watcher) -> Fit:
    fit = job.fit(settings, seed, watch)
    return replace(fit, behind=far_ahead(job, fit.scorer))
