"""Fit both levels of the stack within the time budget."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
from sklearn.model_selection import KFold

from pipeline.ratings.stack.boosting import boost
from pipeline.ratings.stack.experts import Experts
from pipeline.ratings.worker.task import Task

# Shares of the budget. The rest is left for the steps that cannot be interrupted.
_SAMPLING_SHARE, _BOOSTING_ENDS_AT = 0.45, 0.93
# More folds make the out-of-fold experts more like the final ones, which see every row.
_MOST_FOLDS, _FEWEST_FOLDS, _ROWS_PER_SECOND = 15, 3, 8000


def predict(task: Task) -> np.ndarray:
    spent = time.time() - psutil.Process().create_time()
    deadline = time.perf_counter() - spent + _BOOSTING_ENDS_AT * task.budget_seconds
    mean, deviation = task.ratings.mean(), task.ratings.std() or 1
    ratings = (task.ratings - mean) / deviation
    known, asked = opinions(task, ratings)
    tables = np.hstack([known, task.table(task.train)]), np.hstack([asked, task.table(task.test)])
    change = boost(tables[0], ratings - known[:, 0], tables[1], deadline, task.seed, task.cores)
    predictions = mean + deviation * (asked[:, 0] + change)
    return predictions.clip(task.ratings.min(), task.ratings.max())


def opinions(task: Task, ratings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Out of fold for the training rows, and from all of those for the test rows."""
    rows, experts = np.arange(len(task.users)), Experts(task, ratings)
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
