import numpy as np
import pytest
from scipy import stats

from benchmarks.false_alarms import alarm_rates
from pipeline.evaluation.significance import Scores, differences, mean

RANDOM = np.random.default_rng(0)
OLD, NEW = RANDOM.normal(size=(2, 1, 50))


@pytest.mark.parametrize(("seeds", "seed_deviation"), [(2, 0.2), (3, 0), (3, 0.2), (3, 1), (5, 1)])
def test_runs_that_differ_only_by_seed_raise_few_alarms(seeds, seed_deviation):
    ours, users_only = alarm_rates(seeds, seed_deviation, gain=0, trials=300)
    assert ours <= 6
    assert users_only > 20 or not seed_deviation


def test_a_planted_gain_is_found():
    assert alarm_rates(5, 0.2, gain=1, trials=100)[0] >= 90


def test_without_seeds_it_is_the_paired_t_interval_with_bonferroni():
    pair, same = (Scores(OLD, False), Scores(NEW, False)), (Scores(OLD, True), Scores(OLD, True))
    first, _, identical = differences([pair, pair, same])
    expected = stats.ttest_rel(NEW[0], OLD[0]).confidence_interval(1 - 0.05 / 2)
    assert (first.low, first.high) == pytest.approx(tuple(expected))
    assert (identical.value, identical.verdict) == (0, "no detectable difference")
    assert mean(Scores(OLD, False)).low == pytest.approx(
        stats.ttest_1samp(OLD[0], 0).confidence_interval().low
    )


def test_the_detectable_difference_is_found_four_times_in_five():
    def estimate(gain):
        old, new = random.normal(size=(2, 1, 400))
        return differences([(Scores(old, False), Scores(new + gain, False))])[0]

    random = np.random.default_rng(1)
    gain = np.mean([estimate(0).detectable for _ in range(20)])
    found = np.mean([estimate(gain).verdict == "better" for _ in range(400)])
    assert found == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(
    ("uses_seed", "shift", "verdict"),
    [(False, 5, "better"), (False, -5, "worse"), (True, 5, "needs more seeds")],
)
def test_one_seed_supports_a_verdict_only_on_a_model_that_ignores_it(uses_seed, shift, verdict):
    (estimate,) = differences([(Scores(OLD, uses_seed), Scores(NEW + shift, uses_seed))])
    assert estimate.verdict == verdict
