"""What is scored is what is saved, whichever way it was asked for. All shops are synthetic."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from tests.shops import Shop, agreement, lines, orders

DAY = 86_400
START = 1_700_000_000
SIMPLE = ["pop", "trending", "buy_again", "itemknn", "bprmf"]
WITH_CONTENT = ["content_ridge", "blend", "vbpr"]


def turning_shop(random, users=80, items=90):
    """Products come and go. Some rows are guests', returns or views, and one has no date."""
    listed = np.linspace(-30, 100, items).round()
    products = pd.DataFrame({"item_id": [f"i{n}" for n in range(items)]})
    products["title"] = [f"kind{n % 5} model{n % 7} line{n // 9}" for n in range(items)]
    products["Created at"] = pd.to_datetime(START + DAY * listed, unit="s").astype(str)
    products["status"] = random.choice(["active", "archived"], items, p=[0.9, 0.1])
    rows = []
    for user in range(users):
        for day in random.choice(100, 16):
            is_fresh = (listed <= day) & (day < listed + 45)
            appeal = is_fresh * (1 + 5 * (np.arange(items) % 5 == user % 5))
            item = random.choice(items, p=appeal / appeal.sum())
            who = "guest" if random.random() < 0.1 else f"u{user}"
            rows.append((who, f"i{item}", START + DAY * day + 60))
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    log["quantity"] = random.choice([1, -1], len(log), p=[0.97, 0.03])
    log["event"] = random.choice(["purchase", "view"], len(log), p=[0.8, 0.2])
    returns = log.sample(frac=0.1, random_state=random).assign(quantity=-1, event="purchase")
    returns["timestamp"] += DAY * random.integers(30, size=len(returns))
    log = pd.concat([log, returns], ignore_index=True)
    log["timestamp"] = log["timestamp"].astype("Int64").mask(log.index == 5)
    return log, products


def as_they_stood(log, products, moment):
    past = log[~(log["timestamp"] >= moment).fillna(False)]
    if products is None:
        return past, None
    listed = pd.to_datetime(products["Created at"]) - pd.Timestamp(0)
    return past, products[listed.dt.total_seconds() < moment]


def ndcg(model, test):
    """By its definition, over every test user: one whom the model lacks is a new visitor."""
    wanted = test.groupby("user_id")["item_id"].agg(set)
    lists = model.recommend(wanted.index, 20, unknown="popular").groupby("user_id")["item_id"]
    discounts = 1 / np.log2(np.arange(20) + 2)
    scores = [
        discounts[: len(own)] @ own.isin(wanted[user]) / discounts[: len(wanted[user])].sum()
        for user, own in lists
    ]
    return 100 * sum(scores) / len(wanted)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_the_stated_score_is_that_of_a_refit_on_the_tables_as_they_stood(
    seed, tmp_path, monkeypatch
):
    random = np.random.default_rng(seed)
    log, products = turning_shop(random)
    if seed % 2:
        log = log.merge(products[["item_id", "title"]].rename(columns={"title": "product_name"}))
        products = None
    else:
        products = products.drop(index=random.choice(len(products), 3))
    params = {
        "models": [SIMPLE[seed % 5], WITH_CONTENT[seed % 3]],
        "seeds": 1,
        "training": {"epochs": 3},
        "extractor": {"textual": "tfidf"},
        "split": {"method": "temporal"},
        "dataset": {"keep_repeats": seed % 4 < 2, "min_interactions": [0, 0, 3][seed % 3]},
    }
    if seed == 0:
        params["dataset"] |= {"min_interactions": 3, "keep_untaken": True}
    shop = Shop(tmp_path, monkeypatch, log, products, **params)
    shop.repro()
    test = shop.table("split/test")
    shop.export(*as_they_stood(log, products, test["timestamp"].min()))
    for option in shop.json("answer.json")["options"]:
        shop.receval("refit", "--yes", "--model", option["name"])
        assert ndcg(shop.model(), test) == pytest.approx(option["test"], abs=1e-3), option["name"]
    shop.receval("refit")
    assert ndcg(shop.model(), test) == pytest.approx(option["test"], abs=1e-3)


@pytest.mark.slow
def test_a_product_is_known_from_its_listing_or_its_first_event(tmp_path, monkeypatch):
    log = orders(2000, users=100)
    products = pd.DataFrame({"SKU": [*log["SKU"].unique(), "early", "late", "undated"]})
    products["Name"] = "thing " + products["SKU"]
    products["Created at"] = products["SKU"].map({"early": "2024-01-05", "undated": ""})
    products["Created at"] = products["Created at"].fillna("2024-07-15")
    params = {"models": ["content_knn"], "extractor": {"textual": "tfidf"}}
    shop = Shop(tmp_path, monkeypatch, log, products, **params)
    shop.repro()
    known = set(shop.model("data/runs/content_knn/model.safetensors").catalogue.items)
    sold = {*shop.table("split/train")["item_id"], *shop.table("split/validation")["item_id"]}
    assert known == sold | {"early", "undated"}
    shop.receval("refit")
    assert set(shop.model().catalogue.items) == set(products["SKU"])
    early = shop.model().recommend("c1", where={"Created at": {"max": "2024-02-01"}})
    assert early["item_id"].tolist() == ["early"]


def test_a_column_that_says_whether_a_product_is_listed_is_no_date():
    log = orders(600, users=30)
    products = pd.DataFrame({"SKU": log["SKU"].unique()})
    products["Listed"] = np.where(products.index < 3, "yes", "no")
    found = api.fit(log, "pop", items=products).recommend("c1", where={"Listed": True})
    assert set(found["item_id"]) == set(products["SKU"][:3])


@pytest.mark.parametrize("method", ["leave_one_out", "temporal"])
def test_the_order_of_a_days_rows_changes_nothing(method):
    random = np.random.default_rng(0)
    rows = [
        (f"u{user:03}", f"i{item:03}", f"2024-01-{day:02}")
        for user in range(100)
        for day in random.choice(range(1, 29), 2, replace=False)
        for item in random.choice(200, 12, replace=False)
    ]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    lists = []
    for table in (log.sort_values(["timestamp", "item_id"]), log.sample(frac=1, random_state=0)):
        parts = api.split(table, method, keep_repeats=False)
        model = api.fit(parts["train"], "blend", validation=parts["validation"])
        lists.append(model.recommend(k=5))
    pd.testing.assert_frame_equal(*lists)
    if method == "leave_one_out":  # Chance gives about 4.
        assert api.evaluate(model, parts["test"])["ndcg@20"] < 9


@pytest.mark.slow
def test_python_fits_what_the_pipeline_fits(tmp_path, monkeypatch):
    log = orders()
    shop = Shop(tmp_path, monkeypatch, log, models=["blend"])
    shop.repro()
    shop.receval("refit")
    # Their weights are fitted on different periods, because api.fit holds out no test rows.
    assert agreement(shop.model(), api.fit(log)) > 0.8
    same_choices = api.fit(log, settings=shop.model().settings)
    assert agreement(shop.model(), same_choices) == 1


@pytest.mark.slow
def test_a_refit_keeps_the_saved_model_and_needs_no_run(tmp_path, monkeypatch):
    shop = Shop(tmp_path, monkeypatch, orders(), models=["itemknn", "blend"])
    shop.repro()
    assert shop.json("answer.json")["choice"]["model"] == "blend"
    shop.receval("refit", "--model", "itemknn")
    chosen = shop.model()
    assert "newer run" not in shop.receval("refit")
    assert agreement(chosen, shop.model()) == 1

    shop.set(models=["pop", "blend"])
    shop.repro()
    advice = shop.receval("refit").partition("To switch to it, run: receval ")[2].splitlines()[0]
    assert shop.model().name == "itemknn"
    shutil.copy(shop.folder / "model.safetensors", shop.folder / "kept.safetensors")
    shop.receval(*advice.split())
    assert shop.model().name == "blend"

    shutil.rmtree(shop.folder / "data")
    shop.receval("refit", "kept.safetensors")
    assert agreement(chosen, shop.model("kept.safetensors")) == 1


@pytest.mark.parametrize("words", [[], ["--model", "pop"]])
@pytest.mark.slow
def test_a_refit_refuses_a_cut_off_export(words, tmp_path, monkeypatch):
    log = orders()
    shop = Shop(tmp_path, monkeypatch, log.head(3000))
    shop.repro()
    shop.receval("refit")
    shop.export(log)
    shop.receval("update")
    grown = shop.model()
    shop.export(log.head(3000))
    with pytest.raises(api.UserError, match="--yes"):
        shop.receval("refit", *words)
    assert agreement(grown, shop.model()) == 1


@pytest.mark.slow
def test_the_answers_command_replaces_another_shops_model(tmp_path, monkeypatch):
    shop = Shop(tmp_path, monkeypatch, orders(1000, users=50))
    api.fit(orders(1000, seed=1), "pop").save(shop.folder / "model.safetensors")
    shop.repro()
    shop.receval("refit", "--model", "itemknn")
    assert shop.model().name == "itemknn"


@pytest.mark.slow
def test_a_refit_encodes_nothing_for_a_model_without_content(tmp_path, monkeypatch):
    log = orders(1000, users=50).assign(Description=lambda x: "a fine thing " + x["SKU"])
    params = {"models": ["itemknn"], "extractor": {"textual": "tfidf"}}
    shop = Shop(tmp_path, monkeypatch, log, **params)
    assert "encoded" in shop.repro()
    assert "encoded" not in shop.receval("refit")


def test_a_file_cannot_make_a_refit_import_code(tmp_path, monkeypatch):
    log = orders(1000, users=50)
    shop = Shop(tmp_path, monkeypatch, log)
    replace(api.fit(log, "pop"), name="this.s").save(shop.folder / "model.safetensors")
    with pytest.raises(api.UserError, match="add it to models"):
        shop.receval("refit")


@pytest.mark.slow
def test_a_guests_row_reruns_its_stages(tmp_path, monkeypatch):
    log = orders()
    log.loc[3000::4, "Customer"] = "guest"
    shop = Shop(tmp_path, monkeypatch, log, models=["trending"])
    for item in log["SKU"].unique()[:2]:
        log.loc[3000::4, "SKU"] = item
        shop.export(log)
        shop.repro()
        shop.receval("export", "--model", "trending", "lists.csv")
        assert set(pd.read_csv(shop.folder / "lists.csv").query("rank == 1")["item_id"]) == {item}


@pytest.mark.parametrize("item", ["p60", "only-for-guests"])
def test_guests_of_one_day_all_count(item):
    log = orders().assign(Date=lambda x: x["Date"].str[:10])
    guests = lines("guest", item, [f"2024-07-{day:02}" for day in range(9, 19)] * 60)
    models = [api.fit(pd.concat([log, guests]), "trending")]
    if item == "p60":
        models.append(api.fit(log, "trending").update(pd.concat([log, guests])))
    for model in models:
        first = model.recommend(["c1", "visitor"], 1, unknown="popular")
        assert first["item_id"].tolist() == [item, item]


def test_every_user_keeps_a_training_row():
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(300), np.tile([1, 2, 3], 100))
    log = pd.DataFrame({"user_id": user, "item_id": random.permutation(len(user))})
    parts = api.split(log.assign(timestamp=START + log.index), "leave_one_out")
    assert {name: len(x) for name, x in parts.items()} == {
        "train": 300,
        "validation": 100,
        "test": 200,
    }
    assert parts["train"]["user_id"].nunique() == 300


@pytest.mark.slow
def test_a_published_split_without_validation_keeps_its_test_rows(tmp_path, monkeypatch):
    rows = [(f"u{u}", f"i{(u + n) % 30}", n) for u in range(40) for n in range(10)]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "split"])
    log["split"] = np.where(log["split"] > 7, "test", "train")
    shop = Shop(tmp_path, monkeypatch, log, models=["itemknn"])
    shop.repro()
    test = shop.table("split/test")
    assert test.to_numpy().tolist() == log.query("split == 'test'").iloc[:, :2].to_numpy().tolist()
    assert len(shop.table("split/validation")) == 40
    assert len(shop.model("data/runs/itemknn/model.safetensors").events) == 320


def test_a_few_undated_rows_are_old_context(caplog):
    log = orders()
    blank = log.assign(Date=log["Date"].mask(log.index == 5999, ""))
    assert agreement(api.fit(log), api.fit(blank)) > 0.85
    assert "1 of 6,000 rows have no date" in caplog.text
    for method in ("temporal", "leave_one_out"):
        parts = api.split(blank, method, keep_repeats=True)
        assert parts["train"]["timestamp"].isna().sum() == 1
