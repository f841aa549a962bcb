import ir_measures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from pipeline.training.metrics import HeldOut, catalogue_metric

OUTSIDE_NAMES = {"recall": "R", "ndcg": "nDCG", "hr": "Success", "precision": "P"}


@given(st.integers(0, 10**6), st.sampled_from([1, 5, 20]), st.sampled_from([0.03, 0.6]))
def test_agrees_with_ir_measures(seed, k, density):
    random = np.random.default_rng(seed)
    truth = sparse.random_array((30, 50), density=density, format="csr", rng=random)
    held_out = HeldOut(truth)
    lists = np.array([random.permutation(50)[:20] for _ in held_out.users])
    lists[0, 3:] = -1
    qrels = {str(u): {str(i): 1 for i in truth[[u]].indices} for u in held_out.users}
    run = {
        str(user): {str(item): -float(rank) for rank, item in enumerate(row[:k]) if item >= 0}
        for user, row in zip(held_out.users, lists, strict=True)
    }
    measures = {f"{ours}@{k}": f"{theirs}@{k}" for ours, theirs in OUTSIDE_NAMES.items()}
    for key, name in {**measures, f"mrr@{k}": "RR"}.items():
        measure = ir_measures.parse_measure(name)
        expected = ir_measures.calc_aggregate([measure], qrels, run)[measure]
        assert held_out.mean(lists, key) == pytest.approx(100 * expected)


def test_the_protocols_vector_for_graded_and_binary_ndcg():
    held_out, lists = HeldOut(sparse.csr_array([[5.0, 3.0, 0.0]])), np.array([[1, 2, 0]])
    assert held_out.mean(lists, "graded_ndcg@20") == pytest.approx(64.1698, abs=1e-4)
    assert held_out.mean(lists, "ndcg@20") == pytest.approx(91.9721, abs=1e-4)
    assert held_out.mean(lists, "graded_ndcg@1") == pytest.approx(100 * 15 / 63)


def test_graded_ndcg_is_ndcg_without_ratings():
    held_out = HeldOut(sparse.csr_array([[np.nan, 0, np.nan]]))
    lists = np.array([[1, 0]])
    assert 0 < held_out.mean(lists, "graded_ndcg@20") < 100
    assert held_out.mean(lists, "graded_ndcg@20") == pytest.approx(held_out.mean(lists, "ndcg@20"))


def test_catalogue_metrics():
    lists, popularity = np.array([[0, 1], [0, 2], [0, -1]]), np.array([9, 3, 2, 1, 0])
    assert catalogue_metric(lists, "coverage@2", popularity) == 60
    assert catalogue_metric(lists, "long_tail@2", popularity) == 40
    exposure = np.array([3, 1, 1, 0, 0])
    mean_difference = np.abs(exposure[:, None] - exposure).mean()
    assert catalogue_metric(lists, "gini@2", popularity) == pytest.approx(50 * mean_difference)
