"""Writes a release's samples of saved models, from a synthetic shop.

Run it with that release on the path: python make.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline import api

WORDS = ["red mug", "blue lamp", "green boot"]


def shop():
    random = np.random.default_rng(0)
    items = pd.DataFrame({"item_id": [f"i{n:02}" for n in range(18)]})
    items["title"] = [f"{WORDS[n % 3]} {'ab' * (n // 3)}" for n in range(18)]
    items["colour"] = items["title"].str.split().str[0]
    users = random.integers(12, size=150)
    bought = 3 * random.integers(5, size=150) + (users + (random.random(150) < 0.2)) % 3
    rows = pd.DataFrame(
        {
            "user_id": [f"u{n}" for n in users],
            "item_id": [f"i{n:02}" for n in bought],
            "rating": random.integers(1, 6, 150),
            "timestamp": 1_700_000_000 + 3600 * np.arange(150),
        }
    )
    return rows, items


def models():
    rows, items = shop()
    old = items[:15]
    content = {"items": old, "textual": api.encode(old, "textual", "tfidf")}
    again = {"split": {"method": "leave_one_out"}, "dataset": {"keep_repeats": True}}
    yield "blend", api.fit(rows, "blend", **content).add_items(items)
    yield "blend-repeats", api.fit(rows, "blend", **content, **again)
    yield "buy_again", api.fit(rows, "buy_again", items=old, **again)
    yield "lightgcn", api.fit(rows, "lightgcn", items=old, training={"epochs": 3})
    yield "itemknn-core", api.fit(rows, "itemknn", items=old, dataset={"min_interactions": 4})


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, model in models():
        model.save(folder / f"{name}.safetensors")
        users = [*model.catalogue.users, "stranger"]
        model.recommend(users, 4, unknown="popular").to_parquet(folder / f"{name}.parquet")
