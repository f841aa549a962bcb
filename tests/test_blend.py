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
from pipeline.models.common.blending.mixture import Mixer, Term
from pipeline.models.common.blending.panel import Panel
from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import WeightedSum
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
    panel = Panel(Experts(data, keep=100), data, neighbours=6)
    builders = panel.sparse | panel.spectral({"visual": 0.2, "textual": 0.8}, sweeps=8)
    experts = {expert.name: build() for expert, build in builders.items()}
    for name, scores in expected.items():
        found = experts[name].scores(np.arange(data.users), data.matrix)
        np.testing.assert_allclose(found, scores, atol=2e-3 * scores.max(), err_msg=name)


@pytest.mark.parametrize("count", [2, 4], ids=["sparse and constant", "with low ranks"])
def test_a_weighted_sum_is_its_equation(count):
    data = planted.scattered()
    builder, users = Experts(data, keep=100), np.arange(data.users)
    experts = [builder.co_occurrence(), builder.popularity(), *builder.spectral({}, {}).values()][
        :count
    ]
    exponents = [-0.5, 0.3, 0, 1][:count]
    factors = torch.rand(count, data.items, generator=torch.Generator().manual_seed(0))
    degrees = 1 + torch.tensor(data.matrix.sum(1))[:, None]
    expected = sum(
        degrees**exponent * by_item * expert.scores(users, data.matrix)
        for expert, exponent, by_item in zip(experts, exponents, factors, strict=True)
    )
    found = WeightedSum(experts, exponents, factors).scores(users, data.matrix)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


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
    assert (fitted.config.visual_weight > 0.5) == (informative == "visual")
    assert shares[f"all {informative}"] > 2 * shares[f"all {useless}"]
    assert lost[f"all {informative}"] > lost[f"all {useless}"]
    assert sum(shares[name] for name in fitted.config.terms) == pytest.approx(100, abs=0.1)
    assert fitted.validation > 1.05 * job("blend").fit({}, 0).validation


def test_the_fitted_slopes_are_those_of_the_smooth_ndcg():
    blend = job("blend")
    builder = Experts(blend.data, keep=100)
    experts = {"near": builder.co_occurrence(), "popular": builder.popularity()}
    found = Mixer(experts, blend.data).candidates(
        blend.validation.rows, dict.fromkeys(experts, Term())
    )
    parameters = torch.tensor([[0.3, -0.5, 0.2], [-1, 0.1, -0.3]], requires_grad=True)
    scores, (row, place) = found.parts(parameters).sum(0), found.hits.nonzero().T
    rivals = (4 * scores / scores.std(1, keepdim=True))[row]
    ranks = 0.5 + (rivals - rivals.gather(1, place[:, None])).sigmoid().sum(1)
    (found.hits[row, place] @ (((20.5 - ranks) / 5).sigmoid() / torch.log2(1 + ranks))).backward()
    slopes = found.slopes(parameters.detach(), torch.arange(len(scores)))
    torch.testing.assert_close(slopes, parameters.grad, atol=1e-3, rtol=1e-3)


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
    assert torch.equal(again.scorer.item_factors, fitted.scorer.item_factors)
    with pytest.raises(UserError, match="co-occurrence"):
        first.fit({"terms": {"luck": {}}}, 0)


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
