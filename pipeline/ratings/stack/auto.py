"""Fit both levels of the stack within the time budget."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import psutil
from sklearn.model_selection import KFold

from pipeline.ratings.stack.boosting import boost
from pipeline.ratings.stack.experts import RatingExperts
from pipeline.ratings.worker.task import Task

# Shares of the budget. The rest is left for the steps that cannot be interrupted.
_SAMPLING_SHARE = 0.45
_BOOSTING_ENDS_AT = 0.93
# More folds make the out-of-fold experts more like the final ones, which see every row.
_MOST_FOLDS = 15
_FEWEST_FOLDS = 3
_ROWS_PER_SECOND = 8000
# As shares of the training rows. Each period is foretold from all that came before it.
_PERIOD_ENDS = (0.4, 0.6, 0.8, 1)


def predict(task: Task) -> np.ndarray:
    spent = time.time() - psutil.Process().create_time()
    deadline = time.perf_counter() - spent + _BOOSTING_ENDS_AT * task.budget_seconds
    mean = task.ratings.mean()
    deviation = task.ratings.std() or 1
    ratings = (task.ratings - mean) / deviation
    if task.times[task.test].min() > task.times[task.train].max():
        rows, known, asked = forecasts(task, ratings)
        # A later row has neither a neighbour from its own sitting, nor a time that trees have met.
        change = boost(
            known=known,
            target=ratings[rows] - known[:, 0],
            asked=asked,
            deadline=deadline,
            seed=task.seed,
            cores=task.cores,
            groups=task.users[rows],
        )
    else:
        known, asked = opinions(task, ratings)
        change = boost(
            known=np.hstack([known, task.table(task.train)]),
            target=ratings - known[:, 0],
            asked=np.hstack([asked, task.table(task.test)]),
            deadline=deadline,
            seed=task.seed,
            cores=task.cores,
        )
    predictions = mean + deviation * (asked[:, 0] + change)
    return predictions.clip(task.ratings.min(), task.ratings.max())


def forecasts(task: Task, ratings: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The later training rows, and opinions on them and on the test rows from earlier ones."""
    experts = RatingExperts(task, ratings)
    order = np.argsort(task.times[task.train], kind="stable")
    ends = np.unique(np.int64(np.array(_PERIOD_ENDS) * len(order)).clip(1))
    periods = [(order[:start], order[start:end]) for start, end in pairwise(ends)]
    rows = np.arange(len(task.users))
    parts = [(rows[task.train], rows[task.test]), *periods]
    each = _SAMPLING_SHARE * task.budget_seconds / math.ceil(len(parts) / task.cores)
    with ThreadPoolExecutor(task.cores) as threads:
        asked, *held_out = threads.map(lambda x: experts.opinions(x[0], x[1], each), parts)
    return order[ends[0] :], np.concatenate(held_out), asked


def opinions(task: Task, ratings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Out of fold for the training rows, and from all of those for the test rows."""
    rows = np.arange(len(task.users))
    experts = RatingExperts(task, ratings)
    seconds = _SAMPLING_SHARE * task.budget_seconds
    affordable = int(_ROWS_PER_SECOND * seconds * task.cores / len(ratings))
    count = min(len(ratings), max(_FEWEST_FOLDS, min(_MOST_FOLDS, affordable)))
    folds = list(KFold(count, shuffle=True, random_state=task.seed).split(ratings))
    parts = [(rows[task.train], rows[task.test]), *folds]
    each = seconds / math.ceil(len(parts) / task.cores)
    with ThreadPoolExecutor(task.cores) as threads:
        asked, *held_out = threads.map(lambda x: experts.opinions(x[0], x[1], each), parts)
    order = np.argsort(np.concatenate([held for _, held in folds]))
    return np.concatenate(held_out)[order], asked
