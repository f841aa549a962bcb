"""The models without a training loop, against their equations on dense matrices."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.models import model_class
from tests.planted import scattered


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
