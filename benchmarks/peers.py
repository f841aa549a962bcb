"""Our baselines beside implicit's: the seconds that each needs for the same validation nDCG."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import torch
from implicit import als, bpr, nearest_neighbours
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.baby import Baby
from pipeline.models import model_class
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Embeddings, Scorer, SparseWeights
from pipeline.training.job import Job
from pipeline.training.options import TrainingOptions
from pipeline.training.validation import Validation

# Seconds of fitting, and the scorer that they bought.
Points = Iterator[tuple[float, Scorer]]


def _timed(action: Callable, *given: object, **named: object) -> tuple[float, object]:
    start = time.perf_counter()
    result = action(*given, **named)
    return time.perf_counter() - start, result


class _Clock:
    """A fit's seconds so far, without the time in which it is looked at."""

    def __init__(self) -> None:
        self._start = time.perf_counter()

    @contextmanager
    def stopped(self) -> Iterator[float]:
        seconds = time.perf_counter() - self._start
        yield seconds
        self._start = time.perf_counter() - seconds


def _factors(model, r: sparse.csr_matrix, rounds: list[int]) -> Points:
    """One fit with its set-up, and its factors after each of these rounds."""
    points = []
    model.iterations = rounds[-1]

    def note(finished: int, *_: object) -> None:
        with clock.stopped() as seconds:
            if finished + 1 in rounds:
                tables = map(torch.tensor, (model.user_factors, model.item_factors))
                points.append((seconds, Embeddings(*tables)))

    with threadpool_limits(1, "blas"):  # As implicit asks.
        clock = _Clock()
        model.fit(r, show_progress=False, callback=note)
    return iter(points)


def _epochs(job: Job, settings: dict[str, float]) -> list[tuple[float, float]]:
    """One fit with its set-up, and its score after each epoch."""
    points = []

    def validate(scorer: Scorer) -> float:
        with clock.stopped() as seconds:
            score = job.validation(scorer)
            points.append((seconds, score))
        return score

    watched = Mock(wraps=job.validation, side_effect=validate)
    clock = _Clock()
    replace(job, validation=watched).fit(settings, 0)
    return points


def theirs(name: str, r: sparse.csr_matrix) -> Points:
    if name == "itemknn":
        for k in (40, 300):
            model = nearest_neighbours.CosineRecommender(k)
            seconds = _timed(model.fit, r.astype(np.float64), show_progress=False)[0]
            yield seconds, SparseWeights(sparse.csr_array(model.similarity, dtype=np.float32))
    elif name == "ials":
        for alpha, penalty in product((10, 30), (30, 100)):
            with threadpool_limits(1, "blas"):
                model = als.AlternatingLeastSquares(64, penalty, alpha, random_state=0)
            yield from _factors(model, r, [1, 2, 4, 8, 16])
    else:
        for rate, penalty in product((0.01, 0.05), (0.05, 0.1)):
            model = bpr.BayesianPersonalizedRanking(64, rate, penalty, random_state=0)
            yield from _factors(model, r, [10, 25, 50, 75, 100, 150, 200])


def ours(name: str, job: Job) -> Iterator[tuple[float, float]]:
    if name == "bprmf":
        job.fit({}, 0)  # It loads the kernels.
        for rate, penalty in product((0.003, 0.01), (0.01, 0.05)):
            yield from _epochs(job, {"learning_rate": rate, "regularization": penalty})
        return
    axes = {"neighbours": [40, 300]}
    if name == "ials":
        axes = {"factors": [64], "unobserved_weight": [0.03, 0.1], "regularization": [0.003, 0.01]}
        axes["iterations"] = [1, 2, 4, 8, 16]
    job.fit({key: values[0] for key, values in axes.items()}, 0)  # It loads the kernels.
    for values in product(*axes.values()):
        config = job.kind.config_class().parse(dict(zip(axes, values, strict=True)))
        seconds, scorer = _timed(job.kind(config, job.data).fit)
        yield seconds, job.validation(scorer)


def race(folder: Path) -> Iterator[dict[str, object]]:
    """The goal is 99% of the lower of the two sides' best scores."""
    baby = Baby.read(folder)
    data = TrainingData(baby.train)
    validation = Validation(data, baby.validation, "ndcg@20")
    for name in ("ials", "itemknn", "bprmf"):
        job = Job(
            model_class(name), data, validation, TrainingOptions(epochs=8, outlast_popularity=False)
        )
        found = theirs(name, sparse.csr_matrix(baby.train))
        sides = {"implicit": [(s, validation(x)) for s, x in found], "ours": [*ours(name, job)]}
        best = {f"{side}, best": max(score for _, score in x) for side, x in sides.items()}
        goal = 0.99 * min(best.values())
        times = {side: min(s for s, score in x if score >= goal) for side, x in sides.items()}
        yield {"model": name, **best, **times, "gain": times["implicit"] / times["ours"]}
