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
    if name is None:
        raise TimeoutError("no trial finished within ratings.budget_seconds")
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
    from lenskit.data import ItemListCollection, from_interactions_df
    from lenskit.pipeline import predict_pipeline
    from lenskit.training import TrainingOptions

    module, _, scorer = name.rpartition(".")
    pipeline = predict_pipeline(getattr(importlib.import_module(f"lenskit.{module}"), scorer)())
    # LensKit takes one rating for each pair.
    train = task.pairs(task.train).groupby(["user_id", "item_id"], as_index=False).mean()
    pipeline.train(from_interactions_df(train), TrainingOptions(rng=task.seed))
    test = task.pairs(task.test)
    asked = ItemListCollection.from_df(test.drop_duplicates(), "user_id")
    scores = batch.predict(pipeline, asked, n_jobs=1).to_df()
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


def autorec(task: Task) -> np.ndarray:
    """It has no default model, and no time budget: five random trials of its widest block."""
    from autorecsys import pipeline as blocks
    from autorecsys.auto_search import Search
    from autorecsys.recommender import RPRecommender
    from sklearn.model_selection import train_test_split

    ids = blocks.Input(shape=[2])
    sizes = (len(task.user_side), len(task.item_side))
    factors = [blocks.LatentFactorMapper(i, size, 64)(ids) for i, size in enumerate(sizes)]
    output = blocks.RatingPredictionOptimizer()(blocks.HyperInteraction()(factors))
    trials = {"max_trials": 5, "overwrite": True, "seed": task.seed}
    search = Search(RPRecommender(inputs=ids, outputs=output), tuner_params=trials)
    pairs = np.column_stack([task.users, task.items])
    x, x_val, y, y_val = train_test_split(pairs[task.train], task.ratings, test_size=0.1)
    search.search([x], y, [x_val], y_val, "val_mse", epochs=10, batch_size=1024, verbose=0)
    return search.predict(pairs[task.test])
