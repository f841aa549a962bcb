"""Adapters for machine-learning and AutoML libraries, which see a table of numbers."""

from __future__ import annotations

import importlib
import socket
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.ratings.worker.task import Task


def regressor(task: Task, name: str) -> np.ndarray:
    """Any class with scikit-learn's interface."""
    module, _, kind = name.rpartition(".")
    model = getattr(importlib.import_module(module), kind)()
    if "random_state" in model.get_params():
        model.set_params(random_state=task.seed)
    return _fitted_predictions(model, task)


def ktrain(task: Task) -> np.ndarray:
    import ktrain
    from ktrain import tabular

    train, validation, preprocessor = tabular.tabular_from_df(
        task.frame(task.train), ["rating"], is_regression=True, random_state=task.seed
    )
    learner = ktrain.get_learner(tabular.tabular_regression_model("mlp", train), train, validation)
    learner.autofit(1e-3, verbose=0)
    return ktrain.get_predictor(learner.model, preprocessor).predict(task.frame(task.test))


def flaml(task: Task) -> np.ndarray:
    from flaml import AutoML

    limits = {"time_budget": task.budget_seconds, "n_jobs": task.cores}
    search = AutoML(task="regression", metric="rmse", seed=task.seed, **limits)
    return _fitted_predictions(search, task)


def h2o(task: Task) -> np.ndarray:
    import h2o
    from h2o.automl import H2OAutoML
    from h2o.backend import H2OLocalServer

    # h2o.init() would join any server that runs on its usual port.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    h2o.connect(H2OLocalServer.start(nthreads=task.cores, port=f"{port}+", ice_root="."))
    search = H2OAutoML(max_runtime_secs=int(task.budget_seconds), seed=task.seed)
    search.train(y="rating", training_frame=h2o.H2OFrame(task.frame(task.train)))
    return search.predict(h2o.H2OFrame(task.frame(task.test))).as_data_frame().to_numpy()


def autogluon(task: Task) -> np.ndarray:
    from autogluon.tabular import TabularPredictor

    search = TabularPredictor("rating", "regression", "root_mean_squared_error")
    search.fit(task.frame(task.train), time_limit=task.budget_seconds, num_cpus=task.cores)
    return search.predict(task.frame(task.test))


def tpot(task: Task) -> np.ndarray:
    from tpot import TPOTRegressor

    limits = {"max_time_mins": task.budget_seconds / 60, "n_jobs": task.cores}
    return _fitted_predictions(TPOTRegressor(random_state=task.seed, **limits), task)


def gama(task: Task) -> np.ndarray:
    from gama import GamaRegressor

    limits = {"max_total_time": int(task.budget_seconds), "n_jobs": task.cores}
    return _fitted_predictions(GamaRegressor(random_state=task.seed, **limits), task)


def auto_sklearn(task: Task) -> np.ndarray:
    from autosklearn.metrics import root_mean_squared_error
    from autosklearn.regression import AutoSklearnRegressor

    # Its own memory limit is on address space, and ours holds anyway.
    search = AutoSklearnRegressor(
        time_left_for_this_task=int(task.budget_seconds),
        metric=root_mean_squared_error,
        memory_limit=10**7,
        n_jobs=task.cores,
        seed=task.seed,
    )
    return _fitted_predictions(search, task)


def auto_pytorch(task: Task) -> np.ndarray:
    from autoPyTorch.api.tabular_regression import TabularRegressionTask

    search = TabularRegressionTask(
        task.seed, n_threads=task.cores, temporary_directory=str(Path("search").absolute())
    )
    search.search(
        "root_mean_squared_error",
        task.table(task.train),
        task.ratings,
        total_walltime_limit=int(task.budget_seconds),
        memory_limit=None,
    )
    return search.predict(task.table(task.test))


def _fitted_predictions(model: Any, task: Task) -> np.ndarray:
    model.fit(task.table(task.train), task.ratings)
    return model.predict(task.table(task.test))
