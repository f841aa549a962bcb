import json
import math
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from pipeline.cluster.options import LOCAL
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.shop import Shop
from pipeline.datasets.sources import local
from pipeline.messages.errors import UserError
from pipeline.ratings import process, ranks, runs, side
from pipeline.ratings.options import RatingOptions
from pipeline.ratings.problem import Problem
from pipeline.ratings.runs import Outcome, run, run_all
from pipeline.ratings.stack import auto, boosting, factorisation
from pipeline.ratings.worker.task import Task
from tests.projects import Project, write_shop


def planted(users=150, items=60, rows=4000):
    """Synthetic: biases and one taste dimension, under noise of deviation 0.3."""
    random = np.random.default_rng(0)
    user, item = np.divmod(random.choice(users * items, rows, replace=False), items)
    (strict, taste), (good, kind) = random.normal(size=(2, users)), random.normal(size=(2, items))
    rating = 3 + 0.5 * (good[item] - strict[user] + taste[user] * kind[item])
    columns = {"user_id": user.astype(str), "item_id": item.astype(str)}
    return pd.DataFrame(columns | {"rating": rating + random.normal(0, 0.3, rows)})


def splits_of(rows, **options):
    raw = Shop(rows, pd.DataFrame({"item_id": []}, dtype="str"))
    return list(Problem("shop", raw, RatingOptions(**options)).splits({}))


def test_a_quarter_is_held_out_and_its_ratings_reach_no_algorithm():
    rows = planted()
    [split] = splits_of(rows)
    assert (len(split.arrays["ratings"]), len(split.answers), split.repeats) == (3000, 1000, 0)
    rows.loc[rows["rating"].isin(split.answers), "rating"] = 0
    [other] = splits_of(rows)
    assert not other.answers.any()
    assert all(np.array_equal(x, other.arrays[name]) for name, x in split.arrays.items())


@pytest.mark.slow
def test_a_temporal_split_holds_out_the_latest_and_auto_foretells_it(monkeypatch):
    monkeypatch.setattr(boosting, "MOST_TRIALS", 2)
    rows = planted()
    [split] = splits_of(rows.assign(timestamp=np.arange(len(rows)) // 7), split="temporal")
    task = Task(**split.arrays, seed=0, budget_seconds=1e6)
    assert task.times[task.train].max() < task.times[task.test].min()
    assert len(split.answers) == pytest.approx(len(rows) / 4, abs=7)
    assert math.sqrt(np.mean((auto.predict(task) - split.answers) ** 2)) < 0.42
    with pytest.raises(UserError, match="does not have different times"):
        splits_of(rows.assign(timestamp=1), split="temporal")


def test_folds_test_every_row_once():
    rows = planted()
    answers = np.concatenate([split.answers for split in splits_of(rows, folds=3)])
    assert sorted(answers) == sorted(rows["rating"])


def test_repeated_pairs_are_counted_and_can_be_dropped():
    rows = pd.concat([planted(rows=100)] * 8, ignore_index=True)
    assert splits_of(rows)[0].repeats == 200
    [split] = splits_of(rows, drop_repeats=True)
    assert (split.repeats, len(split.answers)) == (0, 25)


@pytest.mark.parametrize(
    ("rows", "message"),
    [(planted().drop(columns="rating"), "no ratings to predict"), (planted(rows=3), "needs 8")],
)
def test_unusable_rows_are_refused(rows, message):
    with pytest.raises(UserError, match=message):
        splits_of(rows)


def test_side_features_keep_numbers_dates_and_categories_but_no_free_text():
    cells = {
        "age": ["30", "", "4.5"],
        "released": ["02-Jan-1970", "1970-01-03", ""],
        "genres": ["a|b", "b", "b"],
        "review": ["good", "bad", "so so"],
    }
    assert {name: x.tolist() for name, x in side.encode(pd.DataFrame(cells)).items()} == {
        "age": [[30], [-1], [4.5]],
        "released": [[86_400], [172_800], [-1]],
        "genres": [[1, 1], [0, 1], [0, 1]],
    }


@pytest.mark.parametrize(
    ("path", "dataset"),
    [("ratings/ml-100k", "movielens-100K"), ("movies/ratings.csv", "movielens-latest-small")],
)
def test_the_study_s_splits_give_its_errors(shared, tmp_path, path, dataset):
    source = SourceOptions(name="local", interactions=str(shared / path))
    raw, options = local.load(source), RatingOptions(rows="study")
    [split] = Problem(dataset, raw, options).splits({})
    study = pd.read_csv(shared / "published/automl_study_runs.csv", index_col=["Dataset", "Model"])
    names = {"mean": "ConstantPredictor_Mean", "surprise_baseline_only": "Surprise_BaselineOnly"}
    for ours, theirs in names.items():
        expected = study["RMSE"][dataset].loc[theirs]
        assert run(split, ours, options).rmse == pytest.approx(expected, abs=1e-4)


def test_the_mean_s_errors_are_exact():
    [split] = splits_of(planted())
    errors = split.answers - split.arrays["ratings"].mean()
    outcome = run(split, "mean", RatingOptions())
    assert outcome.rmse == pytest.approx(math.sqrt(np.mean(errors**2)))
    assert outcome.mae == pytest.approx(np.abs(errors).mean())


@pytest.mark.parametrize(
    "name", ["surprise_knn_baseline", "sklearn_bagging", "xgboost", "flaml", "auto"]
)
@pytest.mark.slow
def test_adapters_learn(name):
    [split] = splits_of(planted())
    outcome = run(split, name, RatingOptions(budget_seconds=3))
    assert outcome.status == "ok", outcome.log
    assert outcome.rmse < 0.95 * split.answers.std()


@pytest.mark.slow
def test_auto_finds_the_planted_structure_and_comes_near_the_noise(monkeypatch):
    """Counts bound the work here, so the machine's speed plays no part."""
    monkeypatch.setattr(auto, "_MOST_FOLDS", 4)
    monkeypatch.setattr(boosting, "MOST_TRIALS", 2)
    [split] = splits_of(planted())
    predictions = auto.predict(Task(**split.arrays, seed=0, budget_seconds=1e6))
    assert 0.28 < math.sqrt(np.mean((predictions - split.answers) ** 2)) < 0.38


@pytest.mark.parametrize(
    ("deadline", "rounds_done", "rate"),
    [(1000, 0, 0.03), (1000, 10, 0.03), (80, 10, 0.1), (11, 10, 0.3), (0, 0, 0.3), (-5, 1, 0.3)],
)
def test_boosting_takes_larger_steps_when_few_rounds_fit(monkeypatch, deadline, rounds_done, rate):
    monkeypatch.setattr(boosting, "time", SimpleNamespace(perf_counter=lambda: 10.0))
    assert boosting.learning_rate(0, deadline, rounds_done) == pytest.approx(rate)


def test_boosting_without_time_left_makes_one_large_step():
    known = np.repeat([[0.0], [1.0]], 1000, axis=0)
    change = boosting.boost(known, 2 * known[:, 0] - 1, known[[0, -1]], -math.inf, 0, 1)
    assert change == pytest.approx([-0.3, 0.3], abs=0.03)


def test_no_opinion_about_a_training_row_knows_its_rating(monkeypatch):
    monkeypatch.setattr(factorisation, "MOST_SWEEPS", 10)
    [split] = splits_of(planted(rows=600).assign(timestamp=np.arange(600) // 3))
    task = Task(**split.arrays, seed=0, budget_seconds=1e6)
    changed = np.where(np.arange(len(task.ratings)) == 5, -9, task.ratings)
    before, after = (auto.opinions(replace(task, ratings=x), x)[0] for x in (task.ratings, changed))
    np.testing.assert_array_equal(before[5], after[5])
    assert not np.array_equal(before[:, 0], after[:, 0])


def stand_in(folder, body):
    """An interpreter that runs `body` in place of the worker."""
    (path := folder / "python").write_text(f"#!{sys.executable}\n{body}\n")
    path.chmod(0o755)
    return {"mean": str(path)}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("import time; time.sleep(60)", "time limit", "stopped at 5 s"),
        ("x = b'x' * 10**9; import time; time.sleep(60)", "memory limit", "stopped at 0.3 GB"),
        ("import os; os.abort()", "error", "status -6"),
        ("import numpy; numpy.save('predictions', [1.0])", "error", "1 predictions for 1,000"),
        ("import numpy; numpy.save('predictions', [numpy.nan] * 1000)", "error", "not finite"),
    ],
)
def test_a_failure_is_recorded_with_its_cause(tmp_path, body, status, cause):
    limits = {"time_limit_seconds": 5, "memory_limit_gigabytes": 0.3}
    options = RatingOptions(interpreters=stand_in(tmp_path, body), **limits)
    outcome = run(splits_of(planted())[0], "mean", options)
    assert (outcome.status, outcome.rmse) == (status, None)
    assert cause in outcome.cause


def test_finished_runs_survive_an_interruption_and_new_code_or_data_run_again(monkeypatch):
    [split], ran = splits_of(planted()), []
    names = ["mean", "sklearn_ridge", "xgboost"]

    def record(split, name, options):
        ran.append(name)
        if ran == names:
            raise KeyboardInterrupt
        return Outcome("ok", rmse=1.0, mae=1.0, seconds=2.0)

    def again(split=split, version="1", **options):
        before, versions = len(ran), dict.fromkeys(names, "1") | {"mean": version}
        list(run_all(split, names, RatingOptions(**options), versions, LOCAL))
        return ran[before:]

    monkeypatch.setattr(runs, "run", record)
    with pytest.raises(KeyboardInterrupt):
        again()
    assert again() == ["xgboost"]
    assert again(time_limit_seconds=3, budget_seconds=7) == []
    assert again(version="2") == ["mean"]
    assert again(time_limit_seconds=1) == names
    assert again(split=replace(split, answers=split.answers + 1)) == names


def test_failures_rank_last_ties_share_and_the_unavailable_are_left_out():
    rows = [
        ["mean", "ok", 1.0],
        ["sklearn_lasso", "ok", 1.0],
        ["sklearn_sgd", "ok", 9.0],
        ["sklearn_svr", "time limit", None],
        ["flaml", "error", None],
        ["surprise_svd", "ok", 0.9],
        ["h2o", "unavailable", None],
    ]
    table = pd.DataFrame(rows, columns=["algorithm", "status", "rmse"])
    tables = ranks.tables(table.assign(dataset="a", rmse_of_mean=1, mae=1, seconds=1, cause=""))
    assert list(tables["ranks"]["rank"]) == [1, 2.5, 2.5, 4, 5.5, 5.5]
    assert list(tables["unavailable"]["algorithm"]) == ["h2o"]
    learners = tables["categories"].set_index("category").loc["ML"]
    assert list(learners) == pytest.approx([3, 4, 100 / 3, 100 / 3])


def test_interpreters_are_checked(tmp_path):
    def versions(interpreters):
        options = RatingOptions(algorithms=["mean", "h2o"], interpreters=interpreters)
        return process.installed_versions(options)

    assert versions({"all": sys.executable}) == {"mean": np.__version__, "h2o": None}
    with pytest.raises(UserError, match="there is no program"):
        versions({"h2o": str(tmp_path / "absent")})
    with pytest.raises(UserError, match="does not work as Python"):
        versions(stand_in(tmp_path, "raise SystemExit(1)"))
    with pytest.raises(ValidationError, match="unknown algorithm 'svd'"):
        RatingOptions(algorithms=["svd"])


@pytest.mark.slow
def test_dvc_repro_ratings(tmp_path):
    shop = write_shop(tmp_path / "shop")
    rows = planted(rows=400)
    pd.concat([rows, rows]).to_csv(twice := tmp_path / "twice.csv", index=False)
    more = [{"name": "local", "interactions": str(twice)}]
    project = Project(tmp_path / "project", dataset=shop)
    assert project.dvc("repro", "ratings") == {"check", "ratings"}
    assert project.json("ratings.json") == {}

    project.set(ratings={"algorithms": ["mean", "surprise_svd", "h2o"], "more_datasets": more})
    said = project.run("dvc", "repro", "ratings")
    assert said.count("set ratings.drop_repeats to true") == 1
    metrics = project.json("ratings.json")
    assert metrics["h2o"] == {"status": "unavailable", "cause": "h2o is not installed"}
    assert set(metrics["mean"]) == {"rmse", "mae", "average_rank"}
    assert metrics["mean"]["average_rank"] + metrics["surprise_svd"]["average_rank"] == 3
    assert "surprise_svd" in (project.folder / "report/ratings/index.html").read_text()
    assert json.loads(project.run("dvc", "metrics", "show", "--json", "ratings.json"))
    assert project.dvc("repro", "ratings") == {"check"}
