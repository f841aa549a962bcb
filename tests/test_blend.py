import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline.cluster.pool import Pool
from pipeline.messages.errors import UserError
from pipeline.models import auto, model_class
from pipeline.models.common.blending.experts import Experts
from pipeline.models.common.blending.logit import Logit, needed_columns
from pipeline.models.common.blending.panel import panel
from pipeline.models.common.blending.taste import Context, Taste
from pipeline.models.common.blending.weighing import FOLDS, Evidence, Weighing
from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData
from pipeline.training.job import Job
from pipeline.training.options import TrainingOptions, TuningOptions
from pipeline.training.seeds import fit_seeds
from pipeline.training.validation import Validation
from tests import planted
from tests.projects import Project, write_shop
from tests.twins.plain import dense_knn


def test_the_experts_are_their_equations():
    data = planted.scattered()
    r, eye = data.matrix.toarray().astype(float), np.eye(data.items)
    d_i = np.maximum(r.sum(0), 1)
    n = r / np.sqrt(np.maximum(r.sum(1, keepdims=True), 1))
    w = d_i[:, None] ** -0.5 * (n.T @ n * (1 - eye)) * d_i**-0.2
    s = {}
    for m in planted.BOTH:
        a = (dense_knn(data.content.features(m), 6).numpy() != 0) * (1 - eye)
        a = np.maximum(a, a.T)
        s[m] = a / np.sqrt(np.outer(a.sum(1), a.sum(1)))
    c = 0.2 * s["visual"] + 0.8 * s["textual"]
    k = eye + 0.5 * c + 0.25 * c @ c
    x = r @ k / np.sqrt(np.maximum((r @ k).sum(1, keepdims=True), 1e-9))
    d = np.maximum(x.sum(0), 0.1)
    _, sigma, qt = np.linalg.svd(x / np.sqrt(d))
    t = s["textual"]
    expected = {
        "co-occurrence": r @ w,
        "popularity": np.tile(d_i**0.7, (data.users, 1)),
        "textual": r @ (t + t @ t) * d_i**0.4,
        "textual, then co-occurrence": r @ t @ w,
        "co-occurrence, then textual": r @ w @ t,
        "spectral, rank 32": r @ k * d**-0.4 @ qt[:32].T * sigma[:32] ** 2 @ qt[:32] * d_i**0.5,
    }
    builders = panel(data, keep=100, neighbours=6, shares={"visual": 0.2, "textual": 0.8})
    experts = {expert.name: build() for expert, build in builders.items()}
    for name, scores in expected.items():
        found = experts[name].scores(np.arange(data.users), data.matrix)
        np.testing.assert_allclose(found, scores, atol=1e-2 * scores.max(), err_msg=name)


def test_a_taste_is_its_equation():
    data = planted.scattered()
    builder, users, context = Experts(data, keep=100), np.arange(data.users), Context(data)
    experts = {"near": builder.co_occurrence(), "popular": builder.popularity()}
    weights = {"near": 2, "user's rows: near": 0.5, "own: near": 3, "popular": 1}
    weights["item's rows: popular"] = -0.3

    def linked(name):
        scores = experts[name].scores(users, data.matrix)
        deviations = scores.std(1, keepdim=True).clamp(min=1e-9)
        return torch.asinh((scores - scores.mean(1, keepdim=True)) / deviations / 3).numpy()

    expected = (2 + 0.5 * context.of_users[:, None] + 3 * data.matrix.toarray()) * linked("near")
    expected += (1 - 0.3 * context.of_items) * linked("popular")
    found = Taste.of(experts, weights, context).scores(users, data.matrix)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def job(name, informative=None):
    """Users have so few rows that content helps. Only one modality shows the groups."""
    random, users, items = np.random.default_rng(0), 400, 320
    dense, answers = np.zeros((users, items), bool), []
    for user in range(users):
        *own, answer = (
            random.choice(items // planted.GROUPS, 3, replace=False) * planted.GROUPS
            + user % planted.GROUPS
        )
        dense[user, own] = True
        answers.append(answer)
    features = {}
    if informative:
        features = {
            m: planted.features(items, [m], 0.3 if m == informative else 1e3)[m]
            for m in planted.BOTH
        }
    data = TrainingData(planted.as_data(dense).matrix, Content(features))
    validation = Validation(data, planted.held_out(answers, dense.shape), "ndcg@20")
    return Job(model_class(name), data, validation, TrainingOptions(epochs=3))


@pytest.mark.parametrize(("informative", "useless"), [planted.BOTH, planted.BOTH[::-1]])
def test_blend_finds_the_modality_that_matters(informative, useless):
    fitted = job("blend", informative).fit({}, 0)
    lost = {part.expert: part.ndcg_lost_without for part in fitted.contributions}
    shares = {part.expert: part.share for part in fitted.contributions}
    assert shares[f"all {informative}"] > 2 * shares[f"all {useless}"]
    assert lost[f"all {informative}"] > 0
    assert sum(shares.get(name, 0) for name in fitted.config.weights) == pytest.approx(100, abs=0.1)
    assert fitted.validation > 1.05 * job("blend").fit({}, 0).validation


def test_the_logit_finds_planted_weights_and_drops_what_is_idle():
    random = np.random.default_rng(0)
    x = random.standard_normal((4000, 20, 3), np.float32)
    planted_weights = np.array([1.5, 0, -0.5])
    picks = (x @ planted_weights + random.gumbel(size=x.shape[:2])).argmax(1)
    logit = Logit(
        x=torch.from_numpy(x.reshape(-1, 3)),
        starts=20 * np.arange(4001),
        hits=np.eye(20)[picks].ravel(),
        prior=np.zeros(3),
        penalties=np.ones(3),
    )
    weights, curvature = logit.solved(start=np.zeros(3))
    np.testing.assert_allclose(weights, planted_weights, atol=0.06)
    assert needed_columns(weights, curvature, [[0], [1], [2]], affordable=5, most=3)[0] == [0, 2]
    assert needed_columns(weights, curvature, [[0], [1], [2]], affordable=0, most=1)[0] == [0]


def test_a_folds_own_rows_have_no_say_in_its_experts_or_weights():
    blend = job("blend", "textual")
    builders = panel(blend.data, keep=100, neighbours=10, shares=None)
    weighing = Weighing({x.name: build() for x, build in builders.items()}, blend.data)
    answers = blend.validation.rows.indices.copy()
    answers[::FOLDS] = (answers[::FOLDS] + 1) % blend.data.items
    rows = blend.validation.rows, planted.held_out(answers, blend.data.matrix.shape)
    before, after = (Evidence(weighing, x) for x in rows)
    assert after.weights(without_fold=0) == pytest.approx(before.weights(without_fold=0), abs=0.01)
    assert after.weights(without_fold=1) != pytest.approx(before.weights(without_fold=1), abs=0.01)


@pytest.mark.slow
def test_blends_validation_score_gains_nothing_from_luck():
    data, scores = planted.scattered(modalities=planted.FIVE), []
    for seed in range(20):
        unseen = np.random.default_rng(seed).random(data.matrix.shape) - data.matrix
        validation = Validation(data, planted.held_out(unseen.argmax(1), unseen.shape), "ndcg@20")
        fitted = Job(model_class("blend"), data, validation, TrainingOptions()).fit({}, 0)
        scores.append([fitted.validation, validation(fitted.scorer)])
    crossed, fitted_there = np.mean(scores, 0)
    chance = 100 * np.sum(1 / np.log2(np.arange(20) + 2)) / (0.85 * data.items)
    assert crossed < chance + 1.6
    assert fitted_there > chance + 2.5


def test_blends_fitted_settings_rebuild_it_without_validation():
    first = job("blend", "textual")
    fitted = first.fit({}, 0)
    first.validation.rows = None
    again = first.fit(fitted.config.model_dump(mode="json"), 5)
    assert torch.equal(again.scorer.by_item, fitted.scorer.by_item)
    with pytest.raises(UserError, match="co-occurrence"):
        first.fit({"weights": {"luck": 1}}, 0)


@pytest.fixture
def ticking_clock(monkeypatch):
    """Time passes only when it is read, so that budgets are tested without real timing."""
    now = [0.0]

    def read():
        now[0] += 0.01
        return now[0]

    monkeypatch.setattr(time, "perf_counter", read)
    return now


@pytest.mark.parametrize("informative", ["textual", None])
def test_auto_keeps_its_budget_and_is_never_behind_what_it_tried(ticking_clock, informative):
    searched = job("auto", informative)
    fitted = next(fit_seeds(Pool(lambda: searched), {}, [0], TuningOptions(seconds=8)))
    assert 4 < ticking_clock[0] <= 8 * 1.1
    tried = [trial.settings["model"] for trial in fitted.trials]
    assert tried[:3] == ["pop", "itemknn", "blend"] and set(tried) & set(auto.TRAINED)
    assert fitted.validation == max(trial.validation or 0 for trial in fitted.trials)
    assert set(fitted.config.members) <= set(tried)
    rebuilt = searched.fit(fitted.config.model_dump(mode="json"), 0)
    assert searched.validation(rebuilt.scorer) == pytest.approx(searched.validation(fitted.scorer))


def test_auto_returns_something_without_any_time():
    assert list(job("auto").fit({"seconds": 1e-9}, 0).config.members) == ["pop"]


@pytest.mark.slow
def test_other_test_rows_change_no_choice(tmp_path, monkeypatch, ticking_clock):
    dataset = write_shop(tmp_path / "shop")
    rows = pd.read_csv(dataset["interactions"], dtype=str)
    rows["split"] = np.tile(["train"] * 7 + ["validation", "test", "test"], len(rows) // 10)
    models, results = ["itemknn", "bprmf", "blend", "auto"], []
    for number in range(2):
        rows.to_csv(dataset["interactions"], index=False)
        monkeypatch.setenv("RECEVAL_CACHE", str(tmp_path / f"cache{number}"))
        ticking_clock[0] = 0.0
        project = Project(
            tmp_path / str(number),
            dataset={**dataset, "min_interactions": 0},
            split={"method": "given"},
            extractor={"visual": "none", "textual": "none"},
            models=models,
            model_settings={"auto": {"seconds": 4}},
            training={"epochs": 3},
            tuning={"method": "optuna", "trials": 4},
        )
        project.run_stages(monkeypatch)
        runs = [project.json(f"data/runs/{name}/run.json") for name in models]
        choices = [(run["settings"], run["best_epoch"], run["validation"]) for run in runs]
        results.append((choices, project.json("metrics.json")))
        test = rows["split"] == "test"
        rows.loc[test, "user_id"] = np.roll(rows.loc[test, "user_id"], 2)
        # A moved row that repeats a user's other row would be dropped in its place.
        rows = rows.sort_values("split", key=lambda labels: labels == "test", kind="stable")
    assert results[0][0] == results[1][0]
    assert results[0][1] != results[1][1]


@pytest.mark.parametrize("switch", ["lean", "clock", "order", "closed_forms", "rough_users"])
def test_blend_has_no_switches(switch):
    with pytest.raises(UserError, match=switch):
        job("blend").fit({switch: True}, 0)


def test_auto_leaves_blend_out_without_the_time_to_invert(ticking_clock, monkeypatch):
    monkeypatch.setattr(auto, "_EASE_OPERATIONS_PER_SECOND", 1)
    tried = {trial.settings["model"] for trial in job("auto").fit({"seconds": 2}, 0).trials}
    assert "itemknn" in tried and not tried & {"blend", "ease"}


@pytest.mark.parametrize("separator", [".", ":"])
def test_a_member_of_auto_is_never_imported_by_its_address(separator, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("from pipeline.models.pop import Popularity\n")
    monkeypatch.syspath_prepend(tmp_path)
    members = {f"stranger{separator}Popularity": {"settings": {}, "epochs": 0}}
    with pytest.raises(UserError, match="members"):
        job("auto").fit({"members": members}, 0)
    assert "stranger" not in sys.modules
