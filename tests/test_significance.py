"""Intervals and the choice, on synthetic scores."""

import numpy as np
import pytest
from scipy import sparse, stats

from pipeline.evaluation.choice import Option, choose
from pipeline.evaluation.significance import MARGIN, Scores, difference, holm, mean, over_users
from pipeline.training.metrics import HeldOut

USERS = 400


def scores(values, items=None, uses_seed=False):
    """One row for each user, by default of an item of their own."""
    users, values = np.arange(USERS), np.atleast_2d(values)
    items = users if items is None else items
    return Scores(values / USERS, users, items, np.full(USERS, 1 / USERS), uses_seed)


def alarms(draw, trials=400):
    return np.mean(
        [difference(draw(), draw()).verdict in ("better", "worse") for _ in range(trials)]
    )


@pytest.mark.parametrize(("seeds", "deviation"), [(2, 0.2), (3, 0), (3, 0.2), (3, 1), (5, 1)])
def test_runs_that_differ_only_by_seed_raise_few_alarms(seeds, deviation):
    random = np.random.default_rng(0)

    def draw():
        luck = random.exponential(size=(seeds, USERS))
        return scores(luck + deviation * random.standard_normal((seeds, 1)), uses_seed=True)

    assert alarms(draw) <= 0.06


def test_luck_with_a_popular_item_raises_few_alarms_unless_items_are_ignored():
    random = np.random.default_rng(0)
    items = random.zipf(1.3, USERS) % 60

    def values():
        return random.exponential(size=60)[items] + random.exponential(size=USERS)

    assert alarms(lambda: scores(values(), items)) <= 0.06
    assert alarms(lambda: scores(values())) > 0.3


def test_with_independent_rows_it_is_the_paired_t_interval_with_a_margin():
    old, new = np.random.default_rng(0).normal(5, size=(2, USERS))
    found = difference(scores(old), scores(new))
    for ours, theirs in (
        (found, stats.ttest_rel(new, old)),
        (mean(scores(old)), stats.ttest_1samp(old, 0)),
    ):
        low, high = theirs.confidence_interval()
        assert ours.value == pytest.approx((low + high) / 2)
        assert ours.high - ours.low == pytest.approx(MARGIN * (high - low), rel=0.01)
    same = difference(scores(old, uses_seed=True), scores(old, uses_seed=True))
    assert (same.value, same.verdict) == (0, "no detectable difference")


@pytest.mark.parametrize("metric", ["recall@3", "ndcg@3", "hr@3", "mrr@3", "precision@3"])
def test_the_rows_parts_add_up_to_the_metric(metric):
    random = np.random.default_rng(0)
    held_out = HeldOut(sparse.csr_array(random.random((30, 9)) < 0.3))
    lists = random.random((len(held_out.users), 9)).argsort()[:, :4]
    found = Scores.of(held_out, held_out.ranks(lists)[None], metric)
    assert found.value == pytest.approx(held_out.mean(lists, metric))
    assert found.shares.sum() == pytest.approx(1)


def test_the_detectable_difference_is_found_at_least_four_times_in_five():
    def estimate(gain):
        old, new = random.normal(size=(2, USERS))
        return difference(scores(old), scores(new + gain))

    random = np.random.default_rng(1)
    gain = np.mean([estimate(0).detectable for _ in range(20)])
    found = np.mean([estimate(gain).verdict == "better" for _ in range(400)])
    assert 0.78 < found < 0.95


@pytest.mark.parametrize(
    ("uses_seed", "shift", "verdict"),
    [(False, 5, "better"), (False, -5, "worse"), (True, 5, "needs more seeds")],
)
def test_one_seed_supports_a_verdict_only_on_a_model_that_ignores_it(uses_seed, shift, verdict):
    old, new = np.random.default_rng(0).normal(size=(2, USERS))
    pair = (scores(x, uses_seed=uses_seed) for x in (old, new + shift))
    assert difference(*pair).verdict == verdict


def test_a_free_encoder_is_cheaper_than_training():
    same = scores(np.random.default_rng(0).random(USERS))
    trained = Option("trained", "trained", {}, same, same, effort=3)
    closed = Option("closed", "closed", {"textual": "precomputed"}, same, same, effort=1)
    assert choose([trained, closed], tolerance=0.01).chosen is closed


def test_the_t_test_and_holms_correction():
    old, new = np.random.default_rng(0).exponential(size=(2, USERS))
    found = over_users(scores(old), scores(new + 0.1))
    assert found.p == pytest.approx(stats.ttest_rel(new + 0.1, old).pvalue)
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_the_variance_is_traced_to_its_sources_and_no_score_starts_below_zero():
    luck = np.random.default_rng(0).exponential(size=USERS)
    found = mean(scores([luck, luck + 5], uses_seed=True))
    assert found.shares["seeds"] > 0.99 and sum(found.shares.values()) == pytest.approx(1)
    assert found.low == 0
