"""What each rule adds to a list of Blend without content, among 100,000 synthetic items."""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from pipeline import api

ITEMS = 100_000
RULES: dict[str, dict[str, Any]] = {
    "none": {},
    "where": {"where": {"in stock": True, "price": {"min": 10, "max": 60}}},
    "exclude": {"exclude": [str(item) for item in range(50)]},
    "most_per": {"most_per": {"brand": 2}},
    "boost": {"boost": [{"where": {"new": True}, "places": 2}]},
    "offset": {"offset": 20},
}
RULES["all"] = {key: x for rules in RULES.values() for key, x in rules.items()}


def purchases(users: int, rows: int) -> pd.DataFrame:
    """Each user mostly stays within one of 50 groups."""
    random = np.random.default_rng(0)
    user = random.integers(users, size=rows)
    item = (ITEMS * random.random(rows) ** 2).astype(int)
    item = np.where(random.random(rows) < 0.7, item // 50 * 50 + user % 50, item)
    item[:ITEMS] = np.arange(ITEMS)
    return pd.DataFrame({"user_id": user, "item_id": item})


def products() -> pd.DataFrame:
    random = np.random.default_rng(0)
    columns = {
        "item_id": np.arange(ITEMS),
        "in stock": random.random(ITEMS) < 0.8,
        "new": random.random(ITEMS) < 0.02,
        "price": random.integers(1, 100, ITEMS),
        "brand": [f"brand {x}" for x in random.integers(200, size=ITEMS)],
    }
    return pd.DataFrame(columns)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = purchases(users=5000, rows=200_000)
    model = api.fit(rows, "blend", items=products())
    times: dict[str, list[float]] = {name: [] for name in RULES}
    for user in model.catalogue.users[:300]:
        for name, rules in RULES.items():
            start = time.perf_counter()
            model.recommend(user, **rules)
            times[name].append(1000 * (time.perf_counter() - start))
    medians = {name: float(np.median(x)) for name, x in times.items()}
    table = [(name, x, x - medians["none"]) for name, x in medians.items()]
    print(tabulate(table, ["rule", "ms", "added ms"], "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
