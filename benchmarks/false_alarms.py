"""How often `compare` finds a difference between synthetic runs that differ only by seed."""

import numpy as np
from scipy import stats
from tabulate import tabulate

from pipeline.evaluation.significance import Scores, differences

USERS, MODELS = 1000, 3


def synthetic_run(
    random: np.random.Generator, ease: np.ndarray, seeds: int, seed_deviation: float, gain: float
) -> Scores:
    """Skewed like nDCG. A seed shifts all users at once, and reshuffles a fifth of their luck."""
    luck = 0.8 + 0.2 * random.exponential(size=(seeds, USERS))
    shift = gain + seed_deviation * random.standard_normal((seeds, 1))
    return Scores(ease * (luck + shift / ease.mean()), uses_seed=True)


def alarm_rates(seeds: int, seed_deviation: float, gain: float, trials: int) -> tuple[float, float]:
    """The percent of comparisons with an alarm on any model: ours, and a t-test over users."""
    random, ours, naive = np.random.default_rng(0), 0, 0
    for _ in range(trials):
        ease = 10 * random.gamma(0.5, 2, USERS)
        pairs = [
            (
                synthetic_run(random, ease, seeds, seed_deviation, 0),
                synthetic_run(random, ease, seeds, seed_deviation, gain if model == 0 else 0),
            )
            for model in range(MODELS)
        ]
        verdicts = [estimate.verdict for estimate in differences(pairs)]
        ours += verdicts[0] == "better" if gain else bool({"better", "worse"} & set(verdicts))
        old, new = (np.array([x.values.mean(0) for x in side]) for side in zip(*pairs, strict=True))
        alarms = stats.ttest_rel(old, new, axis=1).pvalue < 0.05 / MODELS
        naive += alarms[0] if gain else alarms.any()
    return 100 * ours / trials, 100 * naive / trials


def main() -> None:
    rows = [
        (seeds, deviation, gain, *alarm_rates(seeds, deviation, gain, 1000))
        for seeds in (2, 3, 5)
        for deviation, gain in ((0, 0), (0.2, 0), (1, 0), (0.2, 1))
    ]
    headers = ["seeds", "seed deviation", "planted gain", "alarms %", "t-test over users %"]
    print(tabulate(rows, headers, "pipe"))


if __name__ == "__main__":
    main()
