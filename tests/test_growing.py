"""New items, new rows, filters, reasons and search."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.messages.errors import UserError
from tests.projects import Project, add_columns, write_shop
from tests.test_formats import V1

NEW = [f"{item:03}" for item in range(152, 160)]
KINDS = pd.DataFrame(np.eye(4)[np.arange(160) % 4], [f"{item:03}" for item in range(160)])
KINDS += 0.05 * np.random.default_rng(0).random(KINDS.shape)
QUICK = {
    "training": {"epochs": 8, "batch_size": 256},
    "tuning": {"quick": False},
    "split": {"method": "mmrec"},
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    dataset = write_shop(tmp_path_factory.mktemp("shop"), 200, 160)
    add_columns(dataset, **{"In stock": ["yes", "no"] * 80, "tags": ["a|b", "b", "c", "c"] * 40})
    rows, items = (pd.read_csv(dataset[x], dtype=str) for x in ("interactions", "items"))
    return rows[~rows["item_id"].isin(NEW)], items


def kinds(frame):
    return set(frame["item_id"].astype(int) % 4)


@pytest.mark.parametrize("name", ["itemknn", "lightgcn", "sasrec", "blend"])
def test_new_items_reach_the_users_of_their_kind_and_survive_saving(shop, tmp_path, name):
    before = api.fit(shop[0], name, textual=KINDS.drop(NEW), **QUICK)
    grown = before.add_items(features={"textual": KINDS.loc[NEW[:3]]})
    grown = grown.add_items(shop[1], {"textual": KINDS})
    grown.save(tmp_path / "model")
    lists = api.load(tmp_path / "model").recommend(k=35)
    assert lists.equals(grown.recommend(k=35)) and "152" not in before.catalogue.items
    new = lists[lists["item_id"].isin(NEW)]
    is_own_kind = new["user_id"].str[1:].astype(int) % 4 == new["item_id"].astype(int) % 4
    assert len(new) > 100 and is_own_kind.mean() > 0.8 and new["title"].str.contains("Thing").all()
    assert grown.recommend("u1", exclude=NEW).iloc[:, :4].equals(before.recommend("u1").iloc[:, :4])
    assert (
        kinds(grown.recommend_for_items(["153", "157"], 3)) == kinds(grown.similar("153", 3)) == {1}
    )


@pytest.mark.parametrize("extractor", ["tfidf", "sbert"])
def test_a_saved_model_encodes_new_items_and_words_itself(shop, tmp_path, checkpoints, extractor):
    rows, items = shop
    old, tiny = items[:152], {"sbert": {"checkpoint": checkpoints["sbert"]}}
    text = api.encode(old, "textual", extractor, extractors=tiny)
    api.fit(rows, "ease", items=old, textual=text).save(tmp_path / "model")
    copy = items[5:6].assign(item_id="copy")
    grown = api.load(tmp_path / "model").add_items(pd.concat([items, copy]))
    found = grown.search(copy["description"].item(), 2)
    assert set(found["item_id"]) == {"005", "copy"} and found["score"].min() > 0.999
    assert "152" in grown.catalogue.items
    with pytest.raises(UserError, match="8 new items.*have no vector"):
        api.fit(rows, "ease", textual=2 * text).add_items(items)


def test_words_find_pictures_through_a_text_tower(shop, tmp_path, checkpoints):
    items = pd.read_csv(write_shop(tmp_path)["items"], dtype=str)
    items["image"] = f"{tmp_path}/" + items["image"]
    tiny = {"extractors": {"clip": {"checkpoint": checkpoints["clip"]}}}
    pictures, words = (api.encode(items, m, "clip", **tiny) for m in ("visual", "textual"))
    model = api.fit(shop[0][shop[0]["item_id"].isin(items["item_id"])], "pop", visual=pictures)
    expected = (pictures @ words.iloc[0]).nlargest(3)
    found = model.search(items["description"][0], 3).set_index("item_id")["score"]
    assert found.to_dict() == pytest.approx(expected.to_dict(), abs=1e-4)


@pytest.mark.parametrize("name", ["ease", "lightgcn", "blend"])
def test_update_takes_new_rows_and_users(shop, name):
    model = api.fit(shop[0], name, **QUICK)
    liked = model.recommend("u1", 2)["item_id"].tolist()
    rows = pd.DataFrame({"user_id": ["u1", "u1", "new", "new"], "item_id": [*liked, "006", "002"]})
    rows["timestamp"] = 10**9 + rows.index
    updated = model.update(rows).update(rows)
    assert updated.history.nnz == model.history.nnz + 4
    assert not set(updated.recommend("u1")["item_id"]) & set(liked)
    expected = model.recommend_for_items(["006", "002"], 5)["item_id"]
    assert updated.recommend("new", 5)["item_id"].equals(expected)
    assert updated.recommend("u2").equals(model.recommend("u2"))


def test_filters_apply_before_the_top_k_and_an_unknown_id_need_not_fail(shop):
    model = api.fit(shop[0], "ease", items=shop[1])
    found = model.recommend(["u1", "u2"], 9, where={"In stock": True, "tags": "B"}, exclude="000")
    assert len(found) == 18 and kinds(found) == {0} and "000" not in set(found["item_id"])
    assert set(model.recommend("u1", allow=["002", "004", "x"])["item_id"]) == {"002", "004"}
    assert model.recommend("u1", allow=[]).empty
    assert set(model.recommend(["x", "u1"], 3, unknown="skip")["user_id"]) == {"u1"}
    popular = model.recommend(["x", "u1"], 3, unknown="popular")
    assert popular["user_id"].tolist() == ["x"] * 3 + ["u1"] * 3
    assert popular["score"][:3].tolist() == model.popularity.topk(3).values.tolist()
    basket = model.recommend_for_items(["x", "001"], unknown="skip")
    assert basket.equals(model.recommend_for_items("001"))
    with pytest.raises(UserError, match="no column colour. Valid: image, instock, tags"):
        model.recommend("u1", where={"colour": "red"})


@pytest.mark.parametrize(
    ("name", "kind"), [("ease", "exact"), ("blend", "exact"), ("bprmf", "similarity")]
)
def test_reasons(shop, name, kind):
    model = api.fit(shop[0], name, **QUICK)
    best = model.recommend("u1", 1).iloc[0]
    reasons = model.explain("u1", best["item_id"])
    assert set(reasons["item_id"]) == set(shop[0].query("user_id == 'u1'")["item_id"])
    assert set(reasons["kind"]) == {kind} and reasons["share"].sum() == pytest.approx(1)
    assert kinds(reasons[:1]) == {1}
    if name == "ease":  # test_clock.py adds up those of Blend, which has a link.
        row, item = model.places("user", ["u1"]), model.places("item", [best["item_id"]])[0]
        personal = model.scorer.personal_scores(row, model.history[row])[0, item]
        assert reasons["score"].sum() == pytest.approx(float(personal), rel=1e-4)


def test_an_old_file_filters_by_id_and_refuses_the_rest_in_words():
    model = api.load(V1 / "blend.safetensors")
    first, second = model.recommend(user := model.catalogue.users[0], 2)["item_id"]
    assert model.recommend(user, 1, exclude=first)["item_id"].item() == second
    assert len(model.recommend("nobody", 2, unknown="popular")) == 2
    for call in (lambda: model.search("mug"), lambda: model.add_items(features={"textual": KINDS})):
        with pytest.raises(UserError, match="keeps no item features"):
            call()
    with pytest.raises(UserError, match="no column brand"):
        model.recommend(user, where={"brand": "a"})


@pytest.mark.slow
def test_the_update_command_encodes_only_what_is_new(tmp_path, monkeypatch, checkpoints):
    dataset = write_shop(tmp_path / "shop")
    tiny = {name: {"checkpoint": checkpoints[name]} for name in ("resnet50", "sbert")}
    whole = {key: pd.read_csv(dataset[key], dtype=str) for key in ("interactions", "items")}
    whole["items"][:46].to_csv(dataset["items"], index=False)
    whole["interactions"][:580].to_csv(dataset["interactions"], index=False)
    Project(tmp_path / "p", dataset=dataset, extractors=tiny, models=["cease"]).run_stages(
        monkeypatch
    )

    def receval(*words):
        return CliRunner().invoke(app, words, catch_exceptions=False).output

    receval("refit", "--model", "cease")
    rows = api.load("model.safetensors").history.nnz
    for key, table in whole.items():
        table.to_csv(dataset[key], index=False)
    said = receval("update")
    assert f"Added {600 - rows} rows, 2 users and 2 items." in said and "2 inputs" in said
    assert "Added 0 rows, 0 users and 0 items." in receval("update")
    assert "Thing 47" in receval(
        "recommend", "--user", "u0", "-k", "48", "--model", "model.safetensors"
    )
