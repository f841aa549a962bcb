"""The commands and the Python API that put a model to use."""

import re
from pathlib import Path

import ir_measures
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.messages.errors import UserError
from pipeline.serving.exports import write_lists
from pipeline.store import arrays
from tests.projects import REPOSITORY, Project, write_shop

MODELS = ["pop", "itemknn", "freedom", "blend"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, checkpoints):
    folder = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder / "cache"))
        project = Project(
            folder / "p",
            dataset=write_shop(folder / "shop"),
            extractor={"visual": "none"},
            extractors={"sbert": {"checkpoint": checkpoints["sbert"]}},
            models=MODELS,
        )
        project.run_stages(patch)
    return project


@pytest.fixture
def receval(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    return lambda *words: (
        CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output
    )


@pytest.mark.parametrize("model", MODELS)
def test_exported_lists_give_the_metrics_in_an_outside_library(finished, receval, tmp_path, model):
    for name in ("run.trec", "lists.csv", "lists.parquet"):
        receval("export", tmp_path / name, "--model", model)
    test = finished.table("data/split/test.parquet")
    qrels = [
        ir_measures.Qrel(u, i, 1) for u, i in zip(test["user_id"], test["item_id"], strict=True)
    ]
    run = list(ir_measures.read_trec_run(str(tmp_path / "run.trec")))
    measures = {
        "recall@20": ir_measures.R,
        "ndcg@20": ir_measures.nDCG,
        "hr@20": ir_measures.Success,
    }
    outside = {
        key: 100 * (measure @ 20).calc_aggregate(qrels, run) for key, measure in measures.items()
    }
    assert finished.json("metrics.json")[model] == pytest.approx(outside, abs=1e-5)
    stored = finished.table(f"data/runs/{model}/recommendations.parquet")
    assert pd.read_parquet(tmp_path / "lists.parquet").drop(columns="title").equals(stored)
    assert pd.read_csv(tmp_path / "lists.csv", dtype=str)["item_id"].equals(stored["item_id"])


def listed_items(output):
    return [int(number) for number in re.findall(r"Thing (\d+)", output)]


@pytest.mark.parametrize("model", MODELS[1:])
def test_recommend_and_similar_stay_within_the_users_kind(finished, receval, model):
    stored = finished.table(f"data/runs/{model}/recommendations.parquet").query("user_id == 'u1'")
    output = receval("recommend", "--user", "u1", "-k", 3, "--model", model)
    assert listed_items(output) == stored["item_id"][:3].astype(int).tolist()
    assert stored["item_id"].iloc[0] in output.split()
    for words in (["recommend", "--item", "001", "--item", "005"], ["similar", "001"]):
        items = listed_items(receval(*words, "-k", 3, "--model", model))
        assert [item % 4 for item in items] == [1, 1, 1] and 1 not in items


def test_stored_lists_print_as_the_model_does(finished, receval):
    words = "recommend", "--user", "u2", "--user", "u1", "--model"
    stored = receval(*words, "blend")
    Path("none.json").write_text("{}")
    saved = receval(*words, "blend", "--rules", "none.json")
    assert stored == saved and "Thing" in saved
    assert len(listed_items(receval(*words, "blend", "-k", 25))) == 50


def test_the_default_model_is_the_choice(finished, receval):
    chosen = finished.json("answer.json")["choice"]["name"]
    assert receval("recommend", "--user", "u1").startswith(f"Model: {chosen}\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend --user nobody", "knows no user 'nobody'.*new user"),
        ("recommend --item 1", "knows no item '1'. Its ids look like '000'"),
        ("recommend", "either --user"),
        ("similar 001 --model pop", "knows no item that is similar"),
        ("similar 001 --model bm3", "neither a file nor in the last run: pop"),
        ("similar 001 --model params.yaml", "not a saved model"),
        ("export lists.txt", "must end in"),
        ("export --embeddings out --model blend", "has no embeddings"),
    ],
)
def test_clear_messages(receval, command, message):
    with pytest.raises(UserError, match=message):
        receval(*command.split())


def test_embeddings_give_the_scores(finished, receval, tmp_path):
    receval("export", "--embeddings", tmp_path, "--model", "freedom")
    users, items = (
        pd.read_parquet(tmp_path / f"{s}s.parquet").set_index(f"{s}_id")["embedding"]
        for s in ("user", "item")
    )
    top = finished.table("data/runs/freedom/recommendations.parquet").iloc[0]
    assert users[top["user_id"]] @ items[top["item_id"]] == pytest.approx(top["score"], rel=1e-4)


@pytest.mark.parametrize("model", ["freedom", "blend"])
def test_a_refit_knows_every_row_and_stands_alone(finished, receval, tmp_path, monkeypatch, model):
    receval("refit", tmp_path / "m.safetensors", "--model", model)
    monkeypatch.chdir(tmp_path)
    assert len(listed_items(receval("recommend", "--user", "u1", "--model", "m.safetensors"))) == 10
    refitted, rows = api.load("m.safetensors"), finished.table("data/prepared/interactions.parquet")
    assert refitted.history.nnz == len(rows)
    assert refitted.recommend().merge(rows, on=["user_id", "item_id"]).empty
    assert refitted.settings == finished.json(f"data/runs/{model}/run.json")["settings"]


def test_the_documented_example(tmp_path, monkeypatch, checkpoints):
    write_shop(tmp_path)
    monkeypatch.chdir(tmp_path)
    code = re.search(r"(?s)```python\n(.*?)```", (REPOSITORY / "docs/using-models.md").read_text())[
        1
    ]
    tiny = {"minilm": {"checkpoint": checkpoints["sbert"]}}
    real, names = api.encode, {}
    monkeypatch.setattr(api, "encode", lambda *given: real(*given, extractors=tiny))
    exec(code, names)
    assert names["model"].history.nnz == 600
    assert names["model"].recommend("u1").equals(api.load("shop.safetensors").recommend("u1"))
    assert names["model"].similar("001")["title"].str.startswith("Thing").all()


@pytest.fixture
def rows(tmp_path):
    frame = pd.read_csv(write_shop(tmp_path / "shop")["interactions"])
    return frame.rename(columns={"user_id": "userId", "item_id": "movieId"})


def test_the_api_takes_usual_names_number_ids_and_its_own_validation(rows):
    place = rows.groupby("userId").cumcount()
    train, validation, test = rows[place > 1], rows[place == 1], rows[place == 0]
    vectors = pd.DataFrame(np.eye(4)[np.arange(40) % 4])
    tuning = {"method": "grid", "spaces": {"content_knn": {"neighbours": [2, 10]}}}
    model = api.fit(
        train, "content_knn", textual=vectors, validation=validation, refit=False, tuning=tuning
    )
    assert (model.history.nnz, model.settings["neighbours"]) == (len(train), 10)
    assert model.similar(1, k=2)["item_id"].astype(int).mod(4).tolist() == [1, 1]
    baseline = api.evaluate(api.fit(train, "random"), test, ["ndcg@5"])
    assert api.evaluate(model, test, ["ndcg@5"])["ndcg@5"] > 2 * baseline["ndcg@5"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "fredom"}, "nknown model 'fredom'"),
        ({"model": "freedom"}, "needs item features"),
        ({"settings": {"k": 3}}, "unknown key 'k'"),
        ({"visual": pd.DataFrame([[1.0]], ["x"])}, "indexed by ids like '0'"),
        ({"visual": pd.DataFrame([[1.0], [np.inf]])}, "item '1' has a value that is not finite"),
    ],
)
def test_the_api_refuses_clearly(rows, given, message):
    with pytest.raises(UserError, match=message):
        api.fit(rows, **given)


def test_ids_stay_text_in_exports(rows, tmp_path):
    model = api.fit(rows.assign(userId="=a " + rows["userId"]), "pop")
    write_lists(model, tmp_path / "lists.csv", 1)
    assert (tmp_path / "lists.csv").read_text().splitlines()[1].startswith('"\'=a u0"')
    with pytest.raises(UserError, match="cannot hold the id '=a u0'"):
        write_lists(model, tmp_path / "run.trec", 1)


def test_a_later_model_format_is_refused(rows, tmp_path, monkeypatch):
    later = arrays.FORMAT_VERSION + 1
    with monkeypatch.context() as patch:
        patch.setattr(arrays, "FORMAT_VERSION", later)
        api.fit(rows, "pop").save(tmp_path / "m")
    with pytest.raises(UserError, match=f"format version {later}"):
        api.load(tmp_path / "m")
