"""Models, extractors and sources from a project's files and from installed packages."""

import json
import re
import sys

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from pipeline import api
from pipeline.messages.errors import UserError
from pipeline.project import listings
from tests.projects import REPOSITORY, Project, write_shop

OWN_SCORER = """
from __future__ import annotations

import numpy as np
import torch

from pipeline.models.common.base import DirectModel
from pipeline.models.common.scorers import Scorer
from pipeline.settings import Settings


class Embeddings(Scorer):  # It is no dataclass, and has the name of a built-in scorer.
    def __init__(self, counts, powers):
        self.counts, self.powers = counts, powers

    def scores(self, users, history):
        return torch.tensor(self.counts ** self.powers[0]).repeat(len(users), 1)


class RareConfig(Settings):
    power: float = -1


class Rare(DirectModel):
    config: RareConfig

    def fit(self) -> Scorer:
        return Embeddings(self.data.item_degrees + 1, (np.float32(self.config.power),))
"""
PACKAGED = """
import pandas as pd

from pipeline.datasets.reading.frames import read_frames
from pipeline.datasets.sources.base import Source
from pipeline.extractors.base import Extractor
from pipeline.models.itemknn import ItemKNN


class Near(ItemKNN):
    pass


class Letters(Extractor):
    kinds = ("text",)

    def encode(self, inputs):
        return [[text.count(letter) for letter in "mlgk"] for text in inputs]


class Broken(Letters):
    def encode(self, inputs):
        return [1.0] * len(inputs)


class Warehouse(Source):
    def load(self):
        tables = (f"{self.options.source}/{name}.csv" for name in ("interactions", "items"))
        return read_frames(*(pd.read_csv(x).drop(columns="image", errors="ignore") for x in tables))
"""
POINTS = """
[receval.models]
near = lab_tools.parts:Near
[receval.extractors]
letters = lab_tools.parts:Letters
[receval.sources]
warehouse = lab_tools.parts:Warehouse
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    files = {"lab_tools/__init__.py": "", "lab_tools/parts.py": PACKAGED}
    files["lab_tools-1.dist-info/entry_points.txt"] = POINTS
    files["lab_tools-1.dist-info/METADATA"] = "Name: lab-tools\nVersion: 1"
    write(tmp_path / "site", files)
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield
    for name in ("lab_tools", "lab_tools.parts"):
        sys.modules.pop(name, None)


@pytest.mark.slow
def test_an_installed_package_brings_all_three(tmp_path, monkeypatch, installed):
    write_shop(tmp_path / "shop")
    project = Project(
        tmp_path / "p",
        dataset={"name": "warehouse", "source": str(tmp_path / "shop")},
        extractor={"visual": "none", "textual": "letters"},
        models=["pop", "near", "lab_tools.parts:Near", "lab_tools.parts.Near", "content_knn"],
    )
    project.repro(monkeypatch)
    scores = {name: x["ndcg@20"] for name, x in project.json("metrics.json").items()}
    assert scores["near"] == scores["lab_tools.parts:Near"] > 1.5 * scores["pop"]
    assert scores["near"] == scores["lab_tools.parts.Near"]
    assert scores["content_knn"] > 1.5 * scores["pop"]
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"lab_tools\.parts\.Near"):
        patch.setattr("platform.system", lambda: "Windows")
        project.run_stages(patch, until="check")
    for extractor, message in (
        ("lab_tools.parts:Broken", "one vector of numbers for each input"),
        ("lab_tools.parts:Near", "is no extractor"),
        ("lab_tools.parts:Nothing", "cannot be imported"),
        ("lab_tolls:Letters", "in no installed package"),
    ):
        project.set(extractor={"textual": extractor})
        with pytest.raises(UserError, match=message):
            project.run_stages(monkeypatch)


def test_the_documented_extractor_runs(tmp_path, monkeypatch):
    page = (REPOSITORY / "docs/research.md").read_text()
    [code] = [x for x in re.findall(r"(?s)```python\n(.*?)```", page) if "(Extractor)" in x]
    chosen = {"visual": "colours", "textual": "none"}
    project = Project(tmp_path / "p", dataset=write_shop(tmp_path / "shop"), extractor=chosen)
    write(project.folder, {"custom_extractors/colours.py": code})
    project.run_stages(monkeypatch, until="extract_visual")
    assert project.table("data/features/visual.parquet")["embedding"].map(sum).round(3).eq(1).all()
    assert "colours" in listings.extractors({})


@pytest.mark.slow
def test_an_own_scorer_is_saved_and_a_file_cannot_name_code(tmp_path, monkeypatch):
    project = Project(
        tmp_path / "p",
        dataset=write_shop(tmp_path / "shop"),
        extractor={"visual": "none", "textual": "none"},
        models=["rare"],
        model_settings={"rare": {"power": -2}},
    )
    write(project.folder, {"custom_models/rare.py": OWN_SCORER, "custom_models/helpers.py": ""})
    project.run_stages(monkeypatch)
    assert "rare" in listings.models() and "helpers" not in listings.models()
    best = project.table("data/runs/rare/recommendations.parquet").query("user_id == 'u1'").iloc[0]
    saved = "data/runs/rare/model.safetensors"
    assert best["item_id"] in project.run(
        "receval", "recommend", "--user", "u1", "-k1", "-m", saved
    )

    write(project.folder, {"trap.py": "open('ran', 'w').close()\nclass Trap: pass"})
    with safe_open(saved, "numpy") as file:
        content = json.loads(file.metadata()["content"])
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    del content["sha256"], content["has_checksum"]  # Or the checksum alone would refuse it.
    tree = json.loads(arrays["tree"].tobytes())
    fields = tree["fields"]
    for name in ("trap:Trap", "trap.Trap", "trap", "../trap"):
        fields["name"] = name
        fields["scorer"] |= {"class": "Trap", "module": "trap"}
        arrays["tree"] = np.frombuffer(json.dumps(tree).encode(), np.uint8)
        save_file(arrays, "forged", {"content": json.dumps(content)})
        with pytest.raises(UserError, match="never imports code|damaged"):
            api.load("forged")
    assert not (project.folder / "ran").exists()
