"""The library as a notebook meets it."""

import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from ruamel.yaml import YAML

from pipeline import api
from pipeline.messages.errors import UserError
from pipeline.models.bprmf import BPRMF
from pipeline.models.pop import Popularity
from tests.projects import Project, write_shop

KINDS = np.eye(4)[np.arange(48) % 4] + 0.05 * np.random.default_rng(0).random((48, 4))
IDS = [f"{item:03}" for item in range(48)]


@pytest.fixture
def shop(tmp_path):
    return write_shop(tmp_path / "shop")


@pytest.fixture
def rows(shop):
    return pd.read_csv(shop["interactions"], dtype={"item_id": str})


@pytest.fixture
def items(shop):
    return pd.read_csv(shop["items"], dtype=str)


def lists(rows, **given):
    return api.fit(rows, "content_knn", **given).recommend()


@pytest.mark.slow
def test_every_form_of_table_and_features_gives_the_same_lists(rows, items):
    expected = lists(rows, items=items, textual=pd.DataFrame(KINDS, IDS))
    store = pd.DataFrame({"item_id": IDS, "embedding": list(KINDS)})[::-1]
    wide = pd.DataFrame(KINDS).assign(SKU=IDS)[::-1].reset_index(drop=True)
    arrow = pa.Table.from_pandas(store, preserve_index=False)
    by_id = store.set_index("item_id")["embedding"]
    for form in (store, wide, arrow, pl.from_arrow(arrow), by_id, KINDS, torch.tensor(KINDS)):
        assert lists(rows, items=items, features={"textual": form}).equals(expected)
    for convert in (pa.Table.from_pandas, pl.from_pandas):
        assert lists(convert(rows), items=convert(items), textual=KINDS).equals(expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"interactions": "orders.csv"}, "must be a table with named columns"),
        ({"interactions": np.ones((4, 2))}, "not a ndarray"),
        ({"interactions": pl.LazyFrame({"user": [1], "item": [1]})}, "collect a lazy frame"),
        ({"textual": KINDS}, "one row for each of 0 items"),
        ({"textual": pd.DataFrame({"item_id": IDS, "words": "a mug"})}, "one vector of numbers"),
        ({"textual": pd.DataFrame(KINDS[:2], ["001", "001"])}, "item '001' twice"),
        ({"features": KINDS}, "must name each modality"),
        ({"features": {"items": pd.DataFrame(KINDS, IDS)}}, "Rename that modality"),
        ({"features": {"visual": KINDS}, "visual": KINDS}, "given twice"),
        ({"model": dict}, "is no model"),
        ({"dataset": {"name": "baby"}}, "no use for dataset.name"),
        ({"extractor": {"textual": "minilm"}}, "no use for extractor.textual"),
        ({"seeds": 4}, "no use for seeds"),
        ({"split": {"method": "mmrec", "validation_share": 0.3}}, "no use for validation_share"),
        ({"split": {"method": "paper"}, "validation": "rows"}, "not both"),
    ],
)
def test_what_cannot_be_honoured_is_refused_in_words(rows, given, message):
    given = given | ({"validation": rows} if "validation" in given else {})
    with pytest.raises(UserError, match=message):
        api.fit(**{"interactions": rows} | given)


def test_split_and_dataset_settings_are_honoured(rows):
    def fitted_rows(frame, **sections):
        model = api.fit(frame, "pop", refit=False, **sections)
        user, item = model.history.nonzero()
        return set(zip(model.catalogue.users[user], model.catalogue.items[item], strict=True))

    def pairs(frame):
        return set(zip(frame["user_id"], frame["item_id"], strict=True))

    in_time = {"method": "temporal", "validation_share": 0.25}
    assert fitted_rows(rows, split=in_time) == pairs(rows.nsmallest(450, "timestamp"))
    assert fitted_rows(rows, dataset={"min_rating": 4}) < pairs(rows[rows["rating"] >= 4])
    renamed = rows.rename(columns={"user_id": "shopper"})
    assert fitted_rows(renamed, dataset={"columns": {"user_id": "shopper"}}) == fitted_rows(rows)


def test_the_api_gives_the_pipelines_split_and_metrics(tmp_path, monkeypatch, shop, rows):
    project = Project(
        tmp_path / "p",
        dataset=shop | {"min_interactions": 0},
        extractor={"visual": "none", "textual": "tfidf"},
        models=["freedom"],
        training={"epochs": 3},
        seeds=1,
    )
    project.run_stages(monkeypatch)
    parts = api.split(rows, "paper")
    for name, part in parts.items():
        stored = project.table(f"data/split/{name}.parquet")
        assert part.to_numpy().tolist() == stored.to_numpy().tolist()
    text = api.encode(pd.read_csv(shop["items"], dtype=str), "textual")
    given = {"validation": parts["validation"], "refit": False, "params": "params.yaml"}
    model = api.fit(parts["train"], "freedom", textual=text, **given)
    expected = project.json("metrics.json")["freedom"]
    assert api.evaluate(model, parts["test"]) == pytest.approx(expected, abs=1e-5)


def test_encode_reads_a_projects_params(tmp_path, monkeypatch, items, checkpoints):
    own = {"library": "sentence-transformers", "checkpoint": checkpoints["sbert"]}
    declared = {"ours": own | {"modalities": ["textual"]}}
    project = Project(tmp_path / "p", extractors=declared, extractor={"normalize": True})
    file = project.folder / "params.yaml"
    expected = api.encode(items, "textual", "ours", params=file)
    assert np.linalg.norm(expected, axis=1) == pytest.approx(1)
    assert api.encode(items, "textual", "ours", **YAML(typ="safe").load(file)).equals(expected)
    monkeypatch.chdir(project.folder)
    assert api.encode(items=items, modality="textual", extractor="ours").equals(expected)
    with pytest.raises(UserError, match="no use for training.epochs"):
        api.encode(items, "textual", "tfidf", training={"epochs": 2})


def test_an_item_that_nobody_has_taken_can_be_recommended(tmp_path, monkeypatch, shop, rows, items):
    rows = rows[rows["item_id"] != "005"]
    found = api.fit(rows, "content_knn", items=items, textual=KINDS).recommend("u1", 5)
    assert "Thing 5" in set(found["title"])
    left_out = lists(rows, items=items, textual=KINDS, dataset={"keep_untaken": False})
    assert "005" not in set(left_out["item_id"])

    rows.to_csv(shop["interactions"], index=False)
    chosen = {"visual": "none", "textual": "tfidf"}
    dataset = shop | {"keep_untaken": True}
    project = Project(tmp_path / "p", dataset=dataset, extractor=chosen, models=["content_knn"])
    project.run_stages(monkeypatch)
    assert "005" in set(project.table("data/runs/content_knn/recommendations.parquet")["item_id"])


def test_a_model_is_shown_its_rows_oldest_first(rows):
    class Watcher(Popularity):
        def fit(self):
            shown.append(self.data.events)
            return super().fit()

    shown = []
    catalogue = api.fit(rows, Watcher).catalogue
    events, expected = shown[-1], rows.sort_values("timestamp")
    assert catalogue.items[events["item"]].tolist() == expected["item_id"].tolist()
    assert events["timestamp"].tolist() == expected["timestamp"].tolist()


def test_a_class_is_fitted_quietly_and_leaves_the_random_state_alone(
    rows, items, checkpoints, capfd
):
    class Mine(BPRMF):
        def start_epoch(self):
            draws.append((random.random(), np.random.random()))

    def state():
        return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()

    tiny = {"sbert": {"checkpoint": checkpoints["sbert"]}}
    capfd.readouterr()
    draws, before = [], state()
    tuning = {"method": "grid", "spaces": {"Mine": {"factors": [4, 8]}}}
    model = api.fit(rows, Mine, training={"epochs": 1}, tuning=tuning)
    api.encode(items, "textual", "sbert", extractors=tiny)
    assert state() == before and capfd.readouterr() == ("", "")
    assert model.name == "Mine" and model.settings["factors"] in (4, 8)
    assert len(draws) == 3 and len(set(draws)) == 1
