"""Encoders race on a synthetic shop whose descriptions hold each item's kind."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pipeline import api, cli
from pipeline.evaluation import race
from pipeline.evaluation.probe.questions import NewItems
from pipeline.messages.errors import UserError
from pipeline.project.config import parse_params
from pipeline.project.stages import racing
from tests.checkpoints import require_hub
from tests.projects import Project

ITEMS, KINDS = 600, 12
ENCODER = """
import numpy as np
from pipeline.extractors.base import Extractor

class Encoder(Extractor):
    kinds = ("text",)

    def encode(self, inputs):
        with open(self.request.name + ".log", "a") as log:
            print(*inputs, sep="\\n", file=log)
        numbers = [int(text.split()[-1]) for text in inputs]
        noise = [np.random.default_rng(n).standard_normal(12) for n in numbers]
        return {signal} * np.eye(12)[np.array(numbers) % 12] + noise
"""
SIGNALS = {"sharp": 9, "slow": 9, "blurred": 1, "blind": 0, "deaf": 0}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setattr(race, "FEWEST_ITEMS", 100)
    monkeypatch.setattr(racing, "size_of", lambda name, _: 100 if name == "slow" else 1)
    random = np.random.default_rng(0)
    user = np.arange(500).repeat(12)
    item = KINDS * random.integers(ITEMS // KINDS, size=len(user)) + user % KINDS
    pd.DataFrame({"user_id": user, "item_id": item}).to_csv(tmp_path / "rows.csv", index=False)
    items = pd.DataFrame({"item_id": range(ITEMS), "title": [f"thing {n}" for n in range(ITEMS)]})
    items.assign(label=items["title"]).to_csv(tmp_path / "items.csv", index=False)
    tables = {"interactions": str(tmp_path / "rows.csv"), "items": str(tmp_path / "items.csv")}
    project = Project(
        tmp_path / "p",
        dataset={"name": "local", "min_interactions": 0, **tables},
        extractor={"visual": "none", "race_items": 400},
        models=["pop", "content_knn"],
    )
    (project.folder / "custom_extractors").mkdir()
    for name, signal in SIGNALS.items():
        code = ENCODER.format(signal=signal)
        (project.folder / f"custom_extractors/{name}.py").write_text(f"{code}# {name}\n")
    return project


def encoded(name):
    return len(Path(f"{name}.log").read_text().splitlines())


@pytest.mark.slow
def test_the_quick_one_of_the_best_wins_and_only_it_encodes_everything(shop, monkeypatch, capsys):
    shop.set(extractor={"textual": ["blind", "slow", "sharp", "blurred"]})
    shop.run_stages(monkeypatch)
    field = shop.json("answer.json")["races"]["textual"]
    assert shop.json("data/features/textual.json")["extractor"] == "sharp"
    assert shop.json("answer.json")["choice"]["extractors"] == {"textual": "sharp"}
    assert field["slow"]["outcome"].startswith("dearer") and "behind" in field["blind"]["outcome"]
    assert field["blind"]["items_encoded"] == encoded("blind") == 100
    assert field["slow"]["items_encoded"] == encoded("slow") == 400 < encoded("sharp") == ITEMS
    assert "It is smaller than slow" in capsys.readouterr().out
    page = Path("report/index.html").read_text()
    assert "For text, sharp won." in page and "textual: blurred" in page
    assert (
        "new"
        in api.load("data/runs/content_knn/model.safetensors")
        .add_items(pd.DataFrame({"item_id": ["new"], "title": "thing 1000"}))
        .catalogue.items
    )

    record = shop.json("data/races.json")
    Path("data/split/test.parquet").unlink()
    cli.stage("race")
    assert shop.json("data/races.json") == record and encoded("slow") == 400


@pytest.mark.slow
def test_if_none_beats_noise_nothing_more_is_encoded(shop, monkeypatch):
    shop.set(extractor={"textual": ["blind", "deaf"]})
    shop.run_stages(monkeypatch)
    assert shop.json("data/features/textual.json")["extractor"] == "none"
    assert list(shop.json("metrics.json")) == ["pop"] and encoded("blind") == 400
    assert "No encoder was tried" not in Path("report/index.html").read_text()


@pytest.mark.slow
def test_a_second_modality_is_judged_beside_the_first(shop, monkeypatch):
    shop.set(
        modalities={"label": {"kind": "text"}},
        extractor={"textual": "sharp", "label": ["slow", "blurred"]},
        answer={"tolerance": 0.05},
    )
    shop.run_stages(monkeypatch, until="race")
    assert shop.json("data/race/label.json") == {"winner": "none"}
    assert "adds nothing" in shop.json("data/races.json")["label"]["slow"]["outcome"]


@pytest.mark.slow
def test_a_second_modality_stays_if_only_new_items_need_it(shop, monkeypatch):
    shop.set(
        modalities={"label": {"kind": "text"}},
        extractor={"textual": "blurred", "label": ["sharp", "blind"]},
        answer={"tolerance": 0.4},
    )
    shop.run_stages(monkeypatch, until="race")
    assert shop.json("data/race/label.json") == {"winner": "sharp"}


@pytest.mark.slow
def test_a_missing_encoder_leaves_auto_and_stops_a_written_list(
    shop, monkeypatch, tmp_path, capsys
):
    (tmp_path / "empty").mkdir()
    absent = {
        x: {"checkpoint": str(tmp_path / "empty")} for x in ("minilm", "multilingual", "sbert")
    }
    shop.set(extractor={"textual": "auto"}, extractors=absent)
    shop.run_stages(monkeypatch, until="race")
    assert capsys.readouterr().out.count("leaves the race") == 3
    assert shop.json("data/races.json")["textual"]["tfidf"]["items_encoded"] == 600
    absent = {"minilm": {"checkpoint": "./nowhere"}}
    shop.set(extractor={"textual": ["sharp", "minilm"]}, extractors=absent)
    with pytest.raises(UserError, match="minilm cannot be had"):
        cli.stage("check")


@pytest.mark.slow
def test_an_encoder_that_cannot_read_the_text_leaves_at_once(shop, monkeypatch, tmp_path):
    items = pd.DataFrame(
        {"item_id": range(ITEMS), "title": [f"红色衬衫 {n}" for n in range(ITEMS)]}
    )
    items.to_csv(tmp_path / "items.csv", index=False)
    require_hub("sentence-transformers/all-MiniLM-L6-v2")
    shop.set(extractor={"textual": ["minilm", "sharp"]})
    shop.run_stages(monkeypatch, until="race")
    record = shop.json("data/races.json")["textual"]["minilm"]
    assert (record["outcome"], record["items_encoded"]) == ("could not read the text", 0)


def test_items_with_the_same_content_share_a_fold():
    groups = np.random.default_rng(0).integers(30, size=100)
    question = NewItems(sparse.csr_array(np.ones((5, 100), np.float32)), 5, groups)
    folds = [set(groups[question._order][own]) for own in question._items]
    assert len(folds) == 5 and sum(map(len, folds)) == len(set(groups))


@pytest.mark.parametrize(
    "field", [[], ["tfidf", "tfidf"], ["tfidf", "none"], ["tfidf", "resnet50"]]
)
def test_a_wrong_list_is_refused(field):
    with pytest.raises(UserError, match="extractor.textual"):
        parse_params({"extractor": {"textual": field}})


def test_precision_auto_becomes_a_real_one():
    request = parse_params({"extractor": {"precision": "auto"}}).request("textual")
    assert request.precision in ("float32", "bfloat16")
