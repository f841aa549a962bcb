"""Options are measured, and the choice is one of them. All data here is synthetic."""

import shlex
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.evaluation.choice import Option, choose
from pipeline.evaluation.significance import Scores
from pipeline.kernels.clocks import cost_clock
from pipeline.project.commands import use
from pipeline.project.results import read_run
from pipeline.report.answer import answer
from pipeline.report.study import Study
from pipeline.training.stopwatch import stopwatch
from tests.projects import Project

pytestmark = pytest.mark.slow

USERS, ITEMS, KINDS, DAYS, SHELF_LIFE = 300, 400, 10, 200, 30


def write_shop_with_turnover(folder):
    """An item sells for a month. Its text tells its kind, and its picture's vector is noise."""
    random = np.random.default_rng(0)
    arrival = np.linspace(-SHELF_LIFE, DAYS, ITEMS)
    rows = []
    for user in range(USERS):
        for day in random.choice(DAYS, 16, replace=False):
            is_on_sale = (arrival <= day) & (day < arrival + SHELF_LIFE)
            item = random.choice(
                np.flatnonzero(is_on_sale & (np.arange(ITEMS) % KINDS == user % KINDS))
            )
            rows.append((f"u{user}", item, 1_700_000_000 + 86_400 * day + user))
    pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"]).to_csv(
        folder / "orders.csv", index=False
    )
    texts = [f"kind{item % KINDS} model{item % 7}" for item in range(ITEMS)]
    listed = (1_700_000_000 + 86_400 * (arrival - SHELF_LIFE * 2)).astype(int)
    pd.DataFrame({"item_id": range(ITEMS), "title": texts, "listed": listed}).to_csv(
        folder / "items.csv", index=False
    )
    np.save(folder / "noise.npy", random.standard_normal((ITEMS, 16)))
    tables = {"interactions": str(folder / "orders.csv"), "items": str(folder / "items.csv")}
    return {
        "dataset": {"name": "local", "min_interactions": 0, "keep_untaken": True, **tables},
        "extractor": {
            "visual": "precomputed",
            "visual_file": str(folder / "noise.npy"),
            "textual": "tfidf",
        },
    }


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("turnover")
    project = Project(
        folder / "p",
        **write_shop_with_turnover(folder),
        split={"method": "temporal"},
        models=["pop", "itemknn", "content_ridge", "blend"],
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder / "cache"))
        project.run_stages(patch)
    return project


def receval(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_a_fresh_run_of_the_choice_gives_the_stated_score(shop, tmp_path, monkeypatch):
    stated = shop.json("answer.json")
    choice = stated["choice"]
    assert choice["extractors"] == {"textual": "tfidf"}
    fresh = Project(shutil.copytree(shop.folder, tmp_path / "p"))
    shutil.rmtree(fresh.folder / "data")
    fresh.set(extractor={"visual": "none"})
    fresh.run_stages(monkeypatch, until="evaluate")
    scores = {name: x["ndcg@20"] for name, x in fresh.json("metrics.json").items()}
    assert scores[choice["model"]] == pytest.approx(choice["test"], abs=1e-4)
    options = {x["name"]: x["test"] for x in stated["options"]}
    assert scores["blend"] == pytest.approx(options["blend/textual"], abs=1e-4)
    assert choice["test"] > 2 * options["blend/none"]


def test_cheap_models_are_fitted_without_each_modality_and_metrics_keep_their_keys(shop):
    options = {x["name"]: x["modalities"] for x in shop.json("answer.json")["options"]}
    assert options == {
        "pop": [],
        "itemknn": [],
        "content_ridge": ["visual", "textual"],
        "content_ridge/textual": ["textual"],
        "content_ridge/visual": ["visual"],
        "blend": ["visual", "textual"],
        "blend/none": [],
        "blend/textual": ["textual"],
        "blend/visual": ["visual"],
    }
    listed = ["pop", "itemknn", "content_ridge", "blend"]
    assert list(shop.json("metrics.json")) == list(shop.json("costs.json")["models"]) == listed
    assert shop.table("data/per_user.parquet")["model"].unique().tolist() == listed


def test_the_commands_default_to_the_choice_with_its_modalities(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(shop.folder)
    choice = shop.json("answer.json")["choice"]
    stored = shop.table(f"data/runs/{choice['name']}/recommendations.parquet")
    receval("export", str(tmp_path / "lists.parquet"))
    assert pd.read_parquet(tmp_path / "lists.parquet")["item_id"].equals(stored["item_id"])
    assert receval("recommend", "--user", "u1").startswith(f"Model: {choice['name']}\n")
    assert next(iter(use.served([], tmp_path / "absent"))) == choice["name"]
    advised = shlex.split(answer(Study([read_run()])).command)
    for words in (["refit"], advised[1:]):
        receval(*words, str(tmp_path / "model.safetensors"))
        model = api.load(tmp_path / "model.safetensors")
        assert (model.name, list(model.content.maps)) == (choice["model"], ["textual"])
    assert "better" in receval("compare", "blend/none", choice["name"])


def test_every_part_of_the_answer_speaks_of_the_choice(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    choice = shop.json("answer.json")["choice"]
    said = answer(Study([read_run()]))
    assert said.headline == (
        f"Use {choice['model']} with text (tfidf). It scores {choice['test']:.2f} nDCG@20 on test."
    )
    assert [row["verdict"] for row in said.rows] == ["drop", "keep"]
    board = pd.read_csv("report/tables/leaderboard.csv").set_index("against the choice")
    row = board.loc["the choice"]
    assert (row["model"], row["features"]) == (choice["model"], "textual tfidf")
    assert row["test"] == pytest.approx(choice["test"], abs=1e-4)
    gains = pd.read_csv("report/tables/gains.csv").query("model == 'blend'").set_index("modality")
    assert gains["control"].eq("no encoder").all() and gains.loc["textual", "verdict"] == "better"


def test_settings_that_need_a_modality_leave_out_that_option(shop, tmp_path, monkeypatch, capsys):
    project = Project(shutil.copytree(shop.folder, tmp_path / "p"))
    shutil.rmtree(project.folder / "data")
    weights = {"content_ridge": {"weights": {"textual": 2}}}
    project.set(models=["content_ridge"], model_settings=weights)
    project.run_stages(monkeypatch, until="evaluate")
    names = [x["name"] for x in project.json("answer.json")["options"]]
    assert names == ["content_ridge", "content_ridge/textual"]
    assert "content_ridge/visual is no option" in capsys.readouterr().out


def option(name, value, noise, **costs):
    """Each of 400 users has one row. `noise` spreads the rows' parts around the score."""
    errors = np.random.default_rng(list(name.encode())).standard_normal(400)
    parts = (value + noise * (errors - errors.mean())) / 400
    scores = Scores(parts[None], np.arange(400), np.arange(400), np.full(400, 1 / 400))
    extractors = {"textual": name} if costs.get("encoder_size") else {}
    return Option(name, name, extractors, validation=scores, test=None, **costs)


@pytest.mark.parametrize(
    ("value", "noise", "tolerance", "chosen", "is_undecided"),
    [
        (49.9, 1, 0.02, "cheap", False),
        (49.9, 20, 0.02, "best", True),
        (49.9, 20, 0.1, "cheap", False),
        (49.5, 1, 0.02, "cheap", False),
        (45, 1, 0.02, "best", False),
        (49.5, 1, 0, "best", False),
    ],
)
def test_a_cheaper_option_must_show_its_loss_to_be_small(
    value, noise, tolerance, chosen, is_undecided
):
    options = [option("best", 50, 0, encoder_size=30), option("cheap", value, noise)]
    choice = choose(options, tolerance)
    assert (choice.chosen.name, choice.undecided is not None) == (chosen, is_undecided)


def test_waiting_is_no_cost_on_a_cpu():
    with stopwatch() as wall, stopwatch(cost_clock("cpu")) as cost:
        time.sleep(0.3)
    assert cost.seconds < wall.seconds / 2
