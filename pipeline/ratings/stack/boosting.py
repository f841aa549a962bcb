"""The stack's second level: boosted trees that correct the best expert."""

import time
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import optuna
from sklearn.model_selection import GroupKFold, KFold

FOLDS = 5
MOST_TRIALS = 15
KEPT_TRIALS = 3
_FIRST_TRIAL = {"num_leaves": 31, "min_data_in_leaf": 100, "feature_fraction": 0.4, "lambda_l2": 30}
# A fit is about done when its learning rates add up to `_TOTAL_RATE`.
_SLOWEST_RATE = 0.03
_FASTEST_RATE = 0.3
_TOTAL_RATE = 8
_FIXED = {
    "objective": "l2",
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "max_bin": 63,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "verbosity": -1,
}


def boost(
    known: np.ndarray,
    target: np.ndarray,
    asked: np.ndarray,
    deadline: float,
    seed: int,
    cores: int,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Each trial is cross-validated, and the best trials' fold models predict together.

    Rows of one of the `groups` share a fold.
    """
    table = lightgbm.Dataset(known, target, params=_FIXED, free_raw_data=False).construct()
    folds = list(KFold(min(FOLDS, len(target)), shuffle=True, random_state=seed).split(target))
    if groups is not None and len(np.unique(groups)) >= FOLDS:
        folds = list(GroupKFold(FOLDS).split(target, groups=groups))
    trials: list[tuple[float, np.ndarray]] = []
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=5))
    study.enqueue_trial(_FIRST_TRIAL)

    def stop_in_time(state: Any) -> None:
        if time.perf_counter() > deadline:
            raise lightgbm.callback.EarlyStopException(
                state.iteration, state.evaluation_result_list
            )

    longest = 0.0
    while not trials or (len(trials) < MOST_TRIALS and time.perf_counter() + longest < deadline):
        start = time.perf_counter()
        trial = study.ask()
        settings = _FIXED | _suggest(trial) | {"seed": seed, "num_threads": cores}
        pace = lightgbm.reset_parameter(learning_rate=partial(learning_rate, start, deadline))
        steer = [pace, lightgbm.early_stopping(40, verbose=False), stop_in_time]
        result = lightgbm.cv(settings, table, 2000, folds, callbacks=steer, return_cvbooster=True)
        models = result["cvbooster"]
        error = result["valid l2-mean"][-1]
        study.tell(trial, error)
        predictions = models.predict(asked, num_iteration=models.best_iteration, num_threads=cores)
        trials.append((error, np.mean(predictions, axis=0)))
        longest = max(longest, time.perf_counter() - start)
        print(f"Trial {trial.params}: squared error {error:.5f} of the ratings' variance")
    best = sorted(trials, key=lambda trial: trial[0])[:KEPT_TRIALS]
    return np.mean([predictions for _, predictions in best], axis=0)


def learning_rate(start: float, deadline: float, rounds_done: int) -> float:
    """Higher when few rounds fit into the time, as a slow fit that is cut off corrects little."""
    if not rounds_done:
        return _FASTEST_RATE if start >= deadline else _SLOWEST_RATE
    seconds_per_round = (time.perf_counter() - start) / rounds_done
    rounds = max(1, (deadline - start) / seconds_per_round)
    return min(max(_TOTAL_RATE / rounds, _SLOWEST_RATE), _FASTEST_RATE)


def _suggest(trial: optuna.Trial) -> dict[str, Any]:
    return {
        "num_leaves": trial.suggest_int("num_leaves", 8, 128, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 5, 400, log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.15, 0.7),
        "lambda_l2": trial.suggest_float("lambda_l2", 1, 300, log=True),
    }
