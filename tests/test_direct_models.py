"""The models without a training loop, against their equations on dense matrices."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.models import model_class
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
