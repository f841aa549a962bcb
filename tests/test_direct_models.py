"""The models without a training loop, against their equations on dense matrices."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.cluster.pool import Pool
from pipeline.models import model_class
from pipeline.training.job import Job
from pipeline.training.options import TrainingOptions, TuningOptions
from pipeline.training.seeds import fit_seeds
from tests.planted import BOTH, scattered
from tests.twins.plain import dense_knn


def scores(name, data, **settings):
    kind = model_class(name)
    scorer = kind(kind.config_class().parse(settings), data).fit()
    return scorer.scores(np.arange(data.users), data.history).numpy()


def rated():
    data = scattered()
    stars = data.matrix.copy()
    stars.data = np.random.default_rng(0).uniform(1, 5, stars.nnz).astype(np.float32)
    return replace(data, ratings=stars)


def test_pop_counts_rows():
    data = rated()
    assert np.array_equal(scores("pop", data)[3], data.matrix.toarray().sum(0))


@pytest.mark.parametrize(("use_ratings", "k", "shrinkage"), [(True, 7, 0), (False, 60, 2)])
def test_itemknn(use_ratings, k, shrinkage):
    data = rated()
    r = (data.ratings if use_ratings else data.matrix).toarray()
    lengths = np.linalg.norm(r, axis=0)
    w = r.T @ r / (np.outer(lengths, lengths) + shrinkage + 1e-12)
    for column in w.T:
        column[np.argsort(-column)[k:]] = 0
    found = scores("itemknn", data, neighbours=k, shrinkage=shrinkage, use_ratings=use_ratings)
    np.testing.assert_allclose(found, r @ w, atol=1e-4)


def test_ease_solves_each_items_ridge_regression():
    data = rated()
    r = data.matrix.toarray()
    others = np.delete(r, 5, axis=1)
    weights = np.linalg.solve(others.T @ others + 3 * np.eye(52), others.T @ r[:, 5])
    np.testing.assert_allclose(
        scores("ease", data, regularization=3)[:, 5], others @ weights, atol=1e-5
    )


def test_content_knn():
    data = rated()
    visual, textual = (dense_knn(data.content.features(m), 6).numpy() for m in BOTH)
    expected = data.matrix @ (0.2 * visual + 0.8 * textual)
    found = scores("content_knn", data, neighbours=6, visual_weight=0.2)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_random_differs_between_users_and_favours_no_item():
    found = scores("random", rated())
    assert len(set(found.argmax(1))) > 30


def test_cease_is_ease_with_content_as_further_users():
    data = rated()
    x = data.content.features("textual").numpy()
    x = (x - x.mean(0)) / np.linalg.norm(x - x.mean(0), axis=1, keepdims=True)
    rows = np.vstack([data.matrix.toarray(), 2 * x.T])
    others = np.delete(rows, 5, axis=1)
    weights = np.linalg.solve(others.T @ others + 3 * np.eye(52), others.T @ rows[:, 5])
    found = scores("cease", data, regularization=3, content_weight=4, weights={"visual": 0})
    np.testing.assert_allclose(found[:, 5], others[: data.users] @ weights, atol=1e-4)


def test_content_ridge_is_a_kernel_regression_on_the_items_with_rows():
    data = rated()
    x = data.content.features("textual").numpy()
    x = (x - x.mean(0)) / np.linalg.norm(x - x.mean(0), axis=1, keepdims=True)
    k = np.exp(2 * (x @ x.T - 1)) + 1
    expected = data.matrix[:, :-1] @ np.linalg.solve(k[:-1, :-1] + 2 * np.eye(52), k[:-1])
    found = scores("content_ridge", data, regularization=2, weights={"visual": 0})
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_rp3beta():
    data = rated()
    r = data.matrix.toarray()
    d_u, d_i = r.sum(1).clip(1), r.sum(0).clip(1)
    w = (r.T / d_i[:, None]) ** 0.7 @ (r / d_u[:, None]) ** 0.7 / d_i**0.4 * (1 - np.eye(53))
    np.testing.assert_allclose(scores("rp3beta", data, alpha=0.7, beta=0.4), r @ w, atol=1e-4)


def test_ials_solves_each_items_normal_equations():
    data, kind = rated(), model_class("ials")
    found = kind(kind.config_class()(factors=3, iterations=30), data).fit()
    x, takers = found.users.numpy(), data.matrix.toarray()[:, 5] > 0
    penalty = 0.01 * (takers.sum() + 0.3 * data.users) * np.eye(3)
    expected = np.linalg.solve(x[takers].T @ x[takers] + 0.3 * x.T @ x + penalty, x[takers].sum(0))
    np.testing.assert_allclose(found.items[5], expected, atol=1e-4)


def test_a_model_chooses_its_few_settings_on_validation_unless_they_are_given():
    def validation(scorer):
        return -abs(float(scorer.weights.norm()) - wanted)

    job = Job(model_class("ease"), rated(), lambda scorer: 0, TrainingOptions())
    wanted = float(job.fit({"regularization": 10}, 0).scorer.weights.norm())
    jobs = Pool(lambda: replace(job, validation=validation))
    chosen = [
        next(fit_seeds(jobs, given, [0], TuningOptions(quick=quick))).config.regularization
        for given, quick in (({}, True), ({"regularization": 77}, True), ({}, False))
    ]
    assert chosen == [10, 77, 300]
