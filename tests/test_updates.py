"""An update makes a saved model agree with the tables. All shops here are synthetic."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.messages.errors import UserError
from pipeline.project.commands.update import turn_at
from pipeline.saved.shelf import Shelf
from tests.checkpoints import picture
from tests.projects import WORDS, Project, write_shop

LIFECYCLE = Path(__file__).parent / "lifecycle"
DAY = 86_400
QUICK = {"training": {"epochs": 3, "batch_size": 256}, "tuning": {"quick": False}}
# One model for each kind of scorer.
KINDS = [
    "pop",
    "random",
    "itemknn",
    "ease",
    "content_ridge",
    "bprmf",
    "sasrec",
    "buy_again",
    "blend",
]


def timed_shop(seed=0):
    """Sixty days. Customers and products keep arriving, and some rows share a moment."""
    random = np.random.default_rng(seed)
    items = pd.DataFrame({"item_id": [f"i{n:02}" for n in random.permutation(48)]})
    items["title"] = [f"{WORDS[n % 4]} {'ab' * (n // 4)}" for n in range(48)]
    items["since"] = np.maximum(0, 2 * np.arange(48) - 40)
    day = np.sort(random.integers(60, size=1200))
    user = random.integers(30 + day)
    item = 4 * random.integers(np.minimum(12, (day + 40) // 8)) + user % 4
    rows = pd.DataFrame(
        {
            "user_id": [f"u{n}" for n in user],
            "item_id": items["item_id"].to_numpy()[item],
            "rating": random.integers(1, 6, len(day)),
            "timestamp": np.sort(day * DAY + 3600 * random.integers(24, size=len(day))),
        }
    )
    return rows, items


def fitted(rows, items, name="itemknn", repeats=False, **dataset):
    text = api.encode(items, "textual", "tfidf")
    dataset["keep_repeats"] = repeats
    split = {"method": "leave_one_out"}
    return api.fit(rows, name, items=items, textual=text, dataset=dataset, split=split, **QUICK)


def everything(model):
    """Lists for customers, a stranger and a basket."""
    lists = model.recommend([*sorted(model.catalogue.users), "stranger"], 8, unknown="popular")
    basket = model.recommend_for_items(sorted(model.catalogue.items)[::9], 8)
    return pd.concat([lists, basket], ignore_index=True)


def pairs(model):
    return set(model.events.rows()[["user_id", "item_id"]].itertuples(index=False, name=None))


def receval(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).output


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("name", KINDS)
@pytest.mark.slow
def test_unchanged_tables_change_nothing_and_daily_updates_equal_one(name, repeats, tmp_path):
    rows, items = timed_shop(KINDS.index(name))
    day = rows["timestamp"] // DAY
    old = items[items["since"] < 30]
    model = fitted(rows[day < 30], old, name, repeats, min_interactions=4, keep_untaken=False)
    assert len(model.left_out.users)
    assert everything(model.update(rows[day < 30], old)).equals(everything(model))

    daily = model
    for today in range(31, 60, 2):
        overlap = today % 3
        daily = daily.update(
            rows[day.between(today - 1 - overlap, today)], items[items["since"] <= today]
        )
        if today == 45:
            daily.save(tmp_path / "model")
            daily = api.load(tmp_path / "model")
    at_once = model.update(rows, items)
    assert len(at_once.catalogue.items) > len(model.catalogue.items)
    pd.testing.assert_frame_equal(everything(daily), everything(at_once), atol=1e-5)
    assert everything(at_once.update(rows, items)).equals(everything(at_once))


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_after_random_edits_the_rows_are_those_of_a_fresh_read(seed, repeats):
    rows, items = timed_shop(seed)
    random = np.random.default_rng(seed)
    model = fitted(rows.sample(frac=0.9, random_state=seed).sort_index(), items, "pop", repeats)
    edited = rows.assign(status=np.where(random.random(len(rows)) < 0.02, "cancelled", "paid"))
    edited.loc[[0, len(rows) - 1], "status"] = "cancelled"
    edited = edited[edited["user_id"] != "u3"].drop(index=range(500, 520), errors="ignore")
    updated = model.update(edited)
    fresh = fitted(edited, items, "pop", repeats)

    def events(x):
        return x.events.rows().sort_values(["timestamp", "user_id", "item_id"], ignore_index=True)

    pd.testing.assert_frame_equal(events(updated), events(fresh))
    assert "u3" not in updated.catalogue.joined(updated.log.catalogue).users


@pytest.mark.parametrize("name", ["bprmf", "buy_again", "random"])
def test_a_forgotten_customer_leaves_no_trace_and_moves_nobody_else(name, tmp_path):
    rows, items = timed_shop()
    model = fitted(rows, items, name, repeats=True)
    model.forget(["u1", "nobody"]).save(tmp_path / "model")
    after = api.load(tmp_path / "model")
    others = model.catalogue.users.drop("u1")
    assert after.catalogue.users.equals(others) and after.as_fitted.users.equals(others)
    assert "u1" not in after.log.catalogue.users
    assert after.recommend(others, 2)["item_id"].equals(model.recommend(others, 2)["item_id"])
    row = model.catalogue.users.get_loc("u1")
    assert not after.as_fitted.history[[row]].nnz
    for scorer in (after.scorer, after.as_fitted.scorer):
        assert name != "bprmf" or not scorer.users[row].any()
        assert name != "buy_again" or not scorer.counts[[row]].nnz
    if name == "bprmf":
        assert after.embeddings()[0].equals(model.embeddings()[0].drop("u1"))


@pytest.mark.parametrize(
    "columns",
    [{"Status": ["draft", "archived", "active"]}, {"Published": ["-1", "0", "1"]}],
    ids=["Shopify", "WooCommerce"],
)
def test_only_what_is_on_sale_is_listed_and_the_rest_counts_in_histories(columns):
    rows, items = timed_shop()
    model = fitted(rows, items)
    ((name, (draft, archived, active)),) = columns.items()
    deleted, shelved = model.recommend("u1", 2)["item_id"]
    later = pd.concat([items, items[:1].assign(item_id="draft")], ignore_index=True)
    later[name] = later["item_id"].map({shelved: archived, "draft": draft}).fillna(active)
    updated = model.update(rows, later[later["item_id"] != deleted])
    assert not {deleted, shelved, "draft"} & set(everything(updated)["item_id"])
    assert not {deleted, shelved} & set(updated.search("mug lamp boot chair", 48)["item_id"])
    assert pairs(updated) == pairs(model)
    assert updated.recommend_for_items(deleted, 3).equals(
        model.recommend_for_items(deleted, 3, exclude=shelved)
    )
    back = updated.update(rows, later.assign(**{name: active}))
    assert {deleted, shelved, "draft"} <= set(back.recommend("u1", 49)["item_id"])
    with pytest.raises(UserError, match="would withdraw 38 of the model's 48 products"):
        model.update(rows, items[:10])


@pytest.mark.slow
def test_a_changed_text_and_a_changed_photo_are_encoded_again(tmp_path, checkpoints, monkeypatch):
    dataset = write_shop(tmp_path)
    monkeypatch.chdir(tmp_path)
    rows, items = (pd.read_csv(dataset[x], dtype=str) for x in ("interactions", "items"))
    tiny = {"extractors": {"resnet50": {"checkpoint": checkpoints["resnet50"]}}}
    vectors = {
        "visual": api.encode(items, "visual", "resnet50", **tiny),
        "textual": api.encode(items, "textual", "tfidf"),
    }
    model = api.fit(rows, "pop", items=items, **vectors)
    items.loc[0, "description"] = "green boot"
    Path("photos/1.png").write_bytes(picture(2))
    content = model.update(rows, items).content
    assert set(model.update(rows, items).search("green boot", 2)["item_id"]) == {"000", "002"}
    for modality, (changed, twin) in {"textual": (0, 2), "visual": (1, 2)}.items():
        now, earlier = content.coordinates[modality], model.content.coordinates[modality]
        np.testing.assert_allclose(now[changed], earlier[twin], atol=1e-3)
        assert now[2:].equal(earlier[2:])


def test_vectors_that_are_not_the_encoders_are_refused():
    rows, items = timed_shop()
    items = pd.concat([items, *(items.assign(item_id=items["item_id"] + x) for x in "ab")])
    new = items[:1].assign(item_id="new")
    text = api.encode(items, "textual", "tfidf")
    late_change = text.copy()
    late_change.iloc[100] += 1
    for vectors in (-text, late_change):
        with pytest.raises(UserError, match="have no vector"):
            api.fit(rows, "pop", textual=vectors).add_items(new)
    model = api.fit(rows, "pop", textual=text[::-1].astype(float))
    assert "new" in model.add_items(new).catalogue.items
    with pytest.raises(UserError, match="changed after encoding"):
        model.add_items(features={"textual": -text})
    with pytest.raises(UserError, match="another encoder"):
        model.add_items(features={"textual": api.encode(new, "textual", "tfidf")})
    with pytest.raises(UserError, match="not those that the model was fitted with"):
        model.add_items(items, {"textual": -text.to_numpy()})


LENGTH = """
import numpy as np
from pipeline.extractors.base import Extractor

class Length(Extractor):
    kinds = ("text",)

    def encode(self, inputs):
        return np.array([[len(x), x.count("e"), 1] for x in inputs], np.float32)
"""


def test_an_edited_encoder_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("custom_extractors").mkdir()
    Path("custom_extractors/length.py").write_text(LENGTH)
    rows, items = timed_shop()
    api.fit(rows, "pop", textual=api.encode(items, "textual", "length")).save("model")
    new = items[:1].assign(item_id="new")
    assert "new" in api.load("model").add_items(new).catalogue.items
    Path("custom_extractors/length.py").write_text(LENGTH.replace('"e"', '"a"'))
    with pytest.raises(UserError, match="length has changed since"):
        api.load("model").add_items(new)


def test_an_encoder_keeps_its_device_and_says_how_to_allow_its_code(
    checkpoints, tmp_path, monkeypatch
):
    folder = shutil.copytree(checkpoints["sbert"], tmp_path / "own")
    (folder / "own.py").write_text(
        "from transformers import BertConfig, BertModel\n"
        "class OwnConfig(BertConfig):\n    model_type = 'own'\n"
        "class OwnModel(BertModel):\n    config_class = OwnConfig\n"
    )
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own"}
    config["auto_map"] = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "hf"))
    rows, items = timed_shop()
    entry = {"sbert": {"checkpoint": str(folder), "trust_remote_code": True}}
    text = api.encode(items, "textual", "sbert", extractors=entry, device="cpu")
    api.fit(rows, "pop", textual=text).save(tmp_path / "model")
    model = api.load(tmp_path / "model")
    assert model.content.encoders["textual"].request["device"] == "cpu"
    with pytest.raises(UserError, match="RECEVAL_TRUST_REMOTE_CODE"):
        model.search("mug")
    monkeypatch.setenv("RECEVAL_TRUST_REMOTE_CODE", str(folder))
    assert len(api.load(tmp_path / "model").search("mug", 3)) == 3


@pytest.mark.slow
def test_texts_beyond_the_headers_limit_save_and_open(tmp_path):
    model = fitted(*timed_shop())
    ids = [f"p{n}" for n in range(1_000_000)]
    table = pd.DataFrame({"item_id": ids, "title": [f"{x} {'Чашка' * 12}" for x in ids]})
    replace(model, shelf=Shelf(table)).save(tmp_path / "model")
    assert api.load(tmp_path / "model").shelf.table.equals(table)


@pytest.mark.slow
def test_loading_survives_a_file_that_is_copied_over(tmp_path):
    fitted(*timed_shop(), "ease").save(tmp_path / "whole")
    script = """
import shutil, threading
from pipeline import api
def copy():
    while True:
        shutil.copyfile("whole", "served")
threading.Thread(target=copy, daemon=True).start()
for _ in range(400):
    try:
        api.load("served").recommend("u1")
    except api.UserError:
        pass
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_training_rows_are_no_test_rows_where_repeats_count():
    rows, items = timed_shop()
    parts = api.split(rows, "temporal", keep_repeats=True)
    model = fitted(parts["train"], items, "buy_again", repeats=True)
    assert api.evaluate(model, parts["test"][parts["test"]["user_id"] == "u1"])["hr@20"] > 0
    for test in (parts["train"], rows, parts["train"][["user_id", "item_id"]]):
        with pytest.raises(UserError, match="was fitted on"):
            api.evaluate(model, test)


def test_fits_in_threads_give_what_they_give_in_turn():
    rows, _ = timed_shop()

    def lists(seed):
        return api.fit(rows, "bprmf", seed=seed, **QUICK).recommend()

    with ThreadPoolExecutor(3) as threads:
        together = list(threads.map(lists, range(3)))
    assert all(found.equals(lists(seed)) for seed, found in enumerate(together))


@pytest.fixture
def case(tmp_path, monkeypatch):
    """Enters a project with a folder of `lifecycle`, and gives its tables."""

    def enter(name):
        folder = shutil.copytree(LIFECYCLE / name, tmp_path / name)
        sections = {}
        for key, value in json.loads((folder / "expect.json").read_text())["params"].items():
            section, _, rest = key.partition(".")
            sections[section] = sections.get(section, {}) | {rest: value} if rest else value
        Project(folder, **sections)
        monkeypatch.chdir(folder)
        return {x.stem: pd.read_csv(x, dtype=str) for x in folder.glob("*.csv")}

    return enter


def after_update(model):
    model.save("model.safetensors")
    said = receval("update")
    return api.load("model.safetensors"), said


def test_an_order_that_is_cancelled_later(case):
    model, said = after_update(api.fit(case("cancelled-later")["orders"], "pop"))
    assert model.history.shape == (5, 6) and model.history.nnz == 14 and "'u0 took i2'" in said


def test_a_deleted_product(case):
    tables = case("deleted-product")
    model, said = after_update(api.fit(tables["orders"], "pop", items=tables["products"]))
    assert "i3" not in set(model.recommend("u0")["item_id"]) and "on sale: 'i3'" in said


def test_a_split_keeps_repeats_or_says_that_it_does_not(case):
    orders = case("split-repeats")["orders"]
    for keys in ({"keep_repeats": True}, {"dataset": {"keep_repeats": True}}):
        assert sum(map(len, api.split(orders, "temporal", **keys).values())) == 20
    with pytest.warns(UserWarning, match="5 rows repeat"):
        api.split(orders, "temporal")
    with pytest.raises(UserError, match="keep_repeats"):
        api.split(orders, "paper", keep_repeats=True)


def test_an_update_reads_as_the_fit_did():
    orders, later = (
        pd.read_csv(LIFECYCLE / f"update-forgets-settings/{x}.csv") for x in ("orders", "later")
    )
    model = api.fit(orders, "pop", dataset={"columns": {"user_id": "person"}, "min_rating": 4})
    updated = model.update(later)
    assert updated.history.shape == (5, 6) and updated.history.nnz == 16
    assert "x" in model.update(pd.DataFrame({"user_id": ["x"], "item_id": "i0"})).catalogue.users


@pytest.mark.parametrize(
    ("name", "dataset"),
    [
        ("update-old-rows", {"min_interactions": 3, "keep_untaken": False}),
        ("update-repeats-popular", {"keep_repeats": True}),
    ],
)
def test_the_command_changes_nothing_for_unchanged_tables(case, name, dataset):
    tables = case(name)
    given = {"split": {"method": "leave_one_out"}, "dataset": dataset}
    if "products" in tables:
        text = api.encode(tables["products"], "textual", "tfidf")
        given |= {"items": tables["products"], "textual": text}
    before = api.fit(tables["orders"], "blend", **given)
    after, said = after_update(before)
    assert everything(after).equals(everything(before))
    assert said.startswith("Added 0 rows, 0 users and 0 items.\nSaved")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A finished run whose tables lie inside the project."""
    dataset = write_shop(tmp_path / "p" / "shop")
    shop = Project(
        tmp_path / "p",
        dataset={
            "name": "local",
            "interactions": "shop/interactions.csv",
            "items": "shop/items.csv",
        },
        extractor={"visual": "none", "textual": "tfidf"},
        models=["content_knn"],
    )
    shop.run_stages(monkeypatch)
    shop.rows, shop.items = (pd.read_csv(dataset[x], dtype=str) for x in ("interactions", "items"))
    return shop


@pytest.mark.slow
def test_the_api_the_stages_and_the_commands_agree(project, monkeypatch):
    receval("refit")
    saved = api.load("model.safetensors")
    settings = {"settings": saved.settings, "params": "params.yaml", "tuning": {"quick": False}}
    text = api.encode(project.items, "textual", "tfidf")
    own = api.fit(project.rows, "content_knn", items=project.items, textual=text, **settings)
    pd.testing.assert_frame_equal(everything(own), everything(saved), atol=1e-5)

    visit = pd.DataFrame({"user_id": "new", "item_id": ["001", "new"], "timestamp": str(10**9)})
    rows = pd.concat([project.rows[project.rows["user_id"] != "u7"], visit.assign(rating="5")])
    items = pd.concat([project.items[1:], project.items[1:2].assign(item_id="new")])
    rows.to_csv("shop/interactions.csv", index=False)
    items.to_csv("shop/items.csv", index=False)
    said = receval("update")
    assert "Added 2 rows, 1 users and 1 items." in said and "no row left: 'u7'" in said
    updated = api.load("model.safetensors")
    assert updated.recommend(k=9)["item_id"].equals(
        saved.update(rows, items).recommend(k=9)["item_id"]
    )

    receval("refit")
    refitted = api.load("model.safetensors")
    assert {("new", "001"), ("new", "new")} <= pairs(refitted)
    assert "u7" not in refitted.catalogue.users and "000" not in set(
        refitted.recommend()["item_id"]
    )
    assert receval("update").startswith("Added 0 rows, 0 users and 0 items.")


@pytest.mark.slow
def test_a_cut_off_export_stops_both_commands(project):
    receval("refit")
    before = Path("model.safetensors").read_bytes()
    project.rows[:400].to_csv("shop/interactions.csv", index=False)
    for command in ("update", "refit"):
        with pytest.raises(UserError, match="cut off.*Nothing was changed.*--yes"):
            receval(command)
    assert Path("model.safetensors").read_bytes() == before
    assert "Removed" not in receval("update", "--add-only")
    assert "Erased users, who have no row left" in receval("update", "--yes")


@pytest.mark.slow
def test_an_update_waits_for_a_refit_and_then_works_on_its_result(project):
    receval("refit")
    file = Path("model.safetensors")
    visit = pd.DataFrame({"user_id": ["new"], "item_id": "001", "timestamp": str(10**9)})
    pd.concat([project.rows, visit]).to_csv("shop/interactions.csv", index=False)
    update = threading.Thread(target=receval, args=["update"])
    with turn_at(file):
        update.start()
        update.join(0.5)
        api.fit(project.rows, "pop").save(file)
    update.join()
    assert api.load(file).name == "pop" and "new" in api.load(file).catalogue.users


def test_titles_and_pictures_survive_a_move_of_the_project(project, tmp_path):
    receval("refit")
    moved = project.folder.rename(tmp_path / "moved")
    model = api.load(moved / "model.safetensors")
    assert model.titles["001"] == "Thing 1"
    assert model.pictures["001"] == str(moved / "shop/photos/1.png")
