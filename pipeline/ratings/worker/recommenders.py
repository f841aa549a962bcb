"""Adapters for recommender libraries, which see ids and ratings alone."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from pipeline.ratings.worker.task import Task


def mean(task: Task) -> np.ndarray:
    return np.full(len(task.users[task.test]), task.ratings.mean())


def surprise(task: Task, name: str) -> list[float]:
    import surprise

    return _surprise_predictions(getattr(surprise, name)(), task)


def auto_surprise(task: Task) -> list[float]:
    from auto_surprise.engine import Engine

    engine = Engine(verbose=False, random_state=np.random.default_rng(task.seed))
    name, settings, _, _ = engine.train(
        data=_surprise_data(task), cpu_time_limit=int(task.budget_seconds), max_evals=100_000
    )
    return _surprise_predictions(engine.build_model(name, settings), task)


def _surprise_data(task: Task) -> Any:
    from surprise import Dataset, Reader

    scale = task.ratings.min(), task.ratings.max()
    return Dataset.load_from_df(task.pairs(task.train), Reader(rating_scale=scale))


def _surprise_predictions(model: Any, task: Task) -> list[float]:
    model.fit(_surprise_data(task).build_full_trainset())
    return [model.predict(*pair).est for pair in task.pairs(task.test).itertuples(index=False)]


def lenskit(task: Task, name: str) -> np.ndarray:
    """Where the scorer has no answer, LensKit falls back on biases."""
    from lenskit import batch
    from lenskit.data import from_interactions_df
    from lenskit.pipeline import predict_pipeline
    from lenskit.training import TrainingOptions

    module, _, scorer = name.rpartition(".")
    pipeline = predict_pipeline(getattr(importlib.import_module(f"lenskit.{module}"), scorer)())
    # LensKit takes one rating for each pair.
    train = task.pairs(task.train).groupby(["user_id", "item_id"], as_index=False).mean()
    pipeline.train(from_interactions_df(train), TrainingOptions(rng=task.seed))
    test = task.pairs(task.test)
    scores = batch.predict(pipeline, test.drop_duplicates(), n_jobs=1).to_df()
    return test.merge(scores, "left", ["user_id", "item_id"])["score"].to_numpy()


def spotlight(task: Task) -> np.ndarray:
    from spotlight.factorization.explicit import ExplicitFactorizationModel
    from spotlight.interactions import Interactions

    users, items = task.users.astype(np.int32), task.items.astype(np.int32)
    sizes = {"num_users": len(task.user_side), "num_items": len(task.item_side)}
    rows = Interactions(users[task.train], items[task.train], np.float32(task.ratings), **sizes)
    model = ExplicitFactorizationModel(random_state=np.random.RandomState(task.seed))
    model.fit(rows)
    return model.predict(users[task.test], items[task.test])
