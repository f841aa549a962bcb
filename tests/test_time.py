"""Splits by time, repeats, and the models that read order."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline import api
from pipeline.datasets.events import Events
from pipeline.messages.errors import UserError
from pipeline.models.common.sequences import NextItems
from pipeline.models.sasrec import SASRec, SASRecConfig
from tests import planted
from tests.projects import Project, write_kinds, write_shop
from tests.twins.sequential import SASRecTwin

ITEMS = 60


def walks(users=400, length=8):
    """Each step goes on to the next item of a ring, so an item's two neighbours look alike."""
    starts = np.random.default_rng(0).integers(ITEMS, size=users)
    rows = [(f"u{u}", (x + t) % ITEMS, t) for u, x in enumerate(starts) for t in range(length)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def test_leave_one_out_takes_each_users_last_rows():
    rows = pd.DataFrame({"user_id": list("aaaabbb"), "item_id": list("wxyzwxy")})
    parts = api.split(rows.assign(timestamp=[5, 8, 9, 1, 3, 2, 1]), "leave_one_out")
    assert ["".join(x["item_id"]) for x in parts.values()] == ["wzy", "xx", "yw"]


@pytest.mark.parametrize(
    ("model", "is_found"), [("blend", True), ("sasrec", True), ("ease", False)]
)
def test_a_planted_order(model, is_found):
    parts = api.split(walks(), "leave_one_out")
    training = {"epochs": 12, "batch_size": 256}
    fitted = api.fit(parts["train"], model, validation=parts["validation"], training=training)
    hits = api.evaluate(fitted, parts["test"], ["hr@1"])["hr@1"]
    assert hits > 95 if is_found else hits < 70
    if is_found:
        baskets = ([10, 11, 12], [30, 31, 10, 11], [10, 11, 30, 31])
        assert [fitted.recommend_for_items(x, 1)["item_id"].item() for x in baskets] == [
            "13",
            "12",
            "32",
        ]


def test_sasrec_scores_a_new_item_from_its_features_alone():
    rows = walks()
    angles = 2 * np.pi * np.arange(ITEMS) / ITEMS * np.arange(1, 6)[:, None]
    ring = pd.DataFrame(np.vstack([np.sin(angles), np.cos(angles)]).T)
    given = {"items": pd.DataFrame({"item_id": range(ITEMS)}), "textual": ring}
    given |= {"settings": {"items": "features"}, "training": {"epochs": 12, "batch_size": 256}}
    fitted = api.fit(rows[rows["item_id"] != 13], "sasrec", **given)
    assert "13" in set(fitted.recommend_for_items([10, 11, 12], 2)["item_id"])


@pytest.mark.parametrize("items", ["ids", "features", "both"])
def test_sasrec_has_its_twins_loss_gradients_and_scores(items):
    torch.manual_seed(0)
    data = planted.scattered()
    events = pd.DataFrame(np.transpose(data.matrix.nonzero()), columns=["user", "item"])
    data = replace(data, events=Events(events.assign(timestamp=0), data.log.catalogue))
    model = SASRec(SASRecConfig(dropout=0, length=6, items=items), data)
    twin, batch = SASRecTwin(model), next(iter(NextItems(data, 6, 10**6)))
    (ours := model.loss(batch)).backward()
    (theirs := twin.loss(twin.pieces)).backward()
    torch.testing.assert_close(ours, theirs)
    for name, parameter in model.named_parameters():
        found = parameter.grad.to_dense()
        torch.testing.assert_close(found, twin.p[name].grad, atol=1e-4, rtol=1e-3)
    history = data.order[[3]]
    expected = twin.states([history.indices[-6:].tolist()])[0, -1] @ twin.items().T
    torch.testing.assert_close(model.scorer().scores(np.array([3]), history)[0], expected.detach())


@pytest.fixture
def shop(tmp_path):
    dataset = write_shop(tmp_path / "shop") | {"min_interactions": 0}
    chosen = {"visual": "none", "textual": "precomputed", "textual_file": write_kinds(tmp_path)}
    project = Project(tmp_path / "p", dataset=dataset, extractor=chosen, training={"epochs": 2})
    project.rows = pd.read_csv(dataset["interactions"], dtype={"item_id": str})
    project.save = lambda rows: rows.to_csv(dataset["interactions"], index=False)
    return project


@pytest.mark.slow
def test_nothing_after_a_windows_start_changes_its_lists(shop, monkeypatch):
    models = ["pop", "ease", "bprmf", "freedom", "sasrec", "blend"]
    shop.set(models=models, split={"method": "temporal", "windows": 3, "test_share": 0.3})

    def lists():
        shop.run_stages(monkeypatch)
        return [shop.table(f"data/runs/{x}/recommendations.parquet") for x in models]

    before, test = lists(), shop.table("data/split/test.parquet")
    slices = {row["slice"]: row for row in shop.json("data/evaluation/summary.json")["slices"]}
    periods = [slices[f"period {n}"]["blend"] for n in (1, 2, 3)]
    assert shop.json("metrics.json")["blend"]["ndcg@20"] == pytest.approx(np.mean(periods))
    board = pd.read_csv("report/tables/leaderboard.csv").set_index("model")
    assert board["test"]["blend"].max() == pytest.approx(np.mean(periods), abs=1e-4)
    assert {"returning users", "known items"} <= set(slices)
    later = shop.rows["timestamp"] >= test.query("window == 2")["timestamp"].min()
    later &= shop.rows.index % 2 == 0
    shop.rows.loc[later, "user_id"] = [f"a newcomer {n}" for n in range(later.sum())]
    shop.rows.loc[later, ["item_id", "rating"]] = "007", 1
    shop.save(shop.rows)
    for old, new in zip(before, lists(), strict=True):
        old, new = (x[x["user_id"].str.startswith("u")].set_index("window") for x in (old, new))
        assert old.loc[[1, 2]].equals(new.loc[[1, 2]]) and not old.loc[3].equals(new.loc[3])


def test_new_users_get_recent_popular_items_and_the_report_says_so(shop, monkeypatch):
    late = [(f"new{n}", "001", 5, 10**9 + n) for n in range(60)]
    late += [(f"newer{n}", "001", 5, 2 * 10**9 + n) for n in range(165)]
    shop.save(pd.concat([shop.rows, pd.DataFrame(late, columns=shop.rows.columns)]))
    shop.set(models=["ease", "bprmf"], split={"method": "temporal"})
    shop.run_stages(monkeypatch)
    for model in ("ease", "bprmf"):
        assert shop.json("metrics.json")[model]["ndcg@20"] == 100
        assert api.load(f"data/runs/{model}/model.safetensors").history.nnz == 660
    assert "mostly on new users: 165 of 165" in (shop.folder / "report/index.html").read_text()


def test_repeats_can_count_and_be_recommended(shop, monkeypatch):
    favourite = shop.rows.groupby("user_id").head(1)
    shop.save(pd.concat([shop.rows, *(favourite.assign(timestamp=10**9 + n) for n in range(3))]))
    shop.set(models=["pop", "buy_again", "blend"], dataset={"keep_repeats": True})
    with pytest.raises(UserError, match="keep_repeats needs a split by time"):
        shop.run_stages(monkeypatch)
    shop.set(split={"method": "leave_one_out"})
    shop.run_stages(monkeypatch)
    scores = {name: row["ndcg@20"] for name, row in shop.json("metrics.json").items()}
    assert scores["buy_again"] == 100 and scores["blend"] > 95 and scores["pop"] < 50
