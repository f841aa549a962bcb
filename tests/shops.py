"""Synthetic shops with repeats, and a project that is driven in this process as a user would."""

import io
from contextlib import redirect_stdout

import numpy as np
import pandas as pd

from pipeline import api, cli
from pipeline.project.config import merged
from tests.projects import Project


def orders(rows=6000, users=300, seed=0):
    """Two hundred days, six tastes, and best-sellers that move with time."""
    random = np.random.default_rng(seed)
    days = np.sort(random.uniform(0, 200, rows))
    user = random.integers(users, size=rows)
    rank = (random.geometric(0.3, rows) + days // 17).astype(int) % 20
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta((86_400 * days).round(), "s")
    return lines([f"c{x}" for x in user], [f"p{x}" for x in user % 6 + 6 * rank], dates.astype(str))


def lines(customers, items, dates, quantity="1"):
    return pd.DataFrame({"Customer": customers, "SKU": items, "Date": dates, "Quantity": quantity})


def listed_pairs(model, k=5):
    lists = model.recommend(k=k)
    return set(zip(lists["user_id"], lists["item_id"], strict=True))


def agreement(a, b):
    """The share of the first model's listed pairs that the second lists too."""
    first = listed_pairs(a)
    return len(first & listed_pairs(b)) / len(first)


class Shop:
    """A new project on these tables, without encoders unless `params` names them."""

    def __init__(self, tmp_path, monkeypatch, log, products=None, **params):
        self.folder = tmp_path / "project"
        self._monkeypatch = monkeypatch
        usual = {
            "protocol": "auto",
            "models": ["pop", "itemknn"],
            "extractor": {"visual": "none", "textual": "none"},
            "dataset": {"name": "local", "interactions": "orders.csv"},
        }
        if products is not None:
            usual["dataset"]["items"] = "products.csv"
        self._project = Project(self.folder, **merged(usual, params))
        self.set = self._project.set
        self.json = self._project.json
        self.export(log, products)
        monkeypatch.chdir(self.folder)

    def export(self, log, products=None):
        log.to_csv(self.folder / "orders.csv", index=False)
        if products is not None:
            products.to_csv(self.folder / "products.csv", index=False)

    def repro(self):
        """Gives what it printed, as `receval` does."""
        with redirect_stdout(io.StringIO()) as output:
            self._project.repro(self._monkeypatch)
        return output.getvalue()

    def receval(self, *words):
        with redirect_stdout(io.StringIO()) as output:
            cli.app(list(words), standalone_mode=False)
        return output.getvalue()

    def table(self, name):
        return pd.read_parquet(self.folder / "data" / f"{name}.parquet")

    def model(self, path="model.safetensors"):
        return api.load(self.folder / path)
