"""Each kind of edit, and exactly the stages that DVC then runs again."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline.ratings import runs
from pipeline.report import charts
from pipeline.store.fingerprints import PACKAGE
from tests.checkpoints import picture, sound
from tests.projects import Project, add_columns, write_kinds, write_shop, write_sounds

pytestmark = pytest.mark.slow

BOOSTED = """
from pathlib import Path

import torch

from custom_models._scale import SCALE
from pipeline.models.common.base import DirectModel
from pipeline.models.common.scorers import SameForAll
from pipeline.settings import Settings


class BoostedConfig(Settings):
    floor_file: str = ""


class Boosted(DirectModel):
    config: BoostedConfig

    def fit(self):
        boost = float(Path(__file__).with_name("boost.txt").read_text())
        boost += float(Path("tables", "extra" + ".txt").read_text())
        floor = float(Path(self.config.floor_file).read_text())
        return SameForAll((SCALE * boost * torch.tensor(self.data.item_degrees)).clamp(min=floor))
"""
LOUDNESS = """
from pipeline.extractors.base import Extractor


class Loudness(Extractor):
    kinds = ("audio",)

    def encode(self, inputs):
        return [[x.std(), (x[1:] * x[:-1]).mean()] for x in inputs]
"""
EXTRACT = {
    "extract_visual",
    "extract_textual",
    "extract_audio",
    "extract_attributes",
    "extract@back",
}
WITH_CONTENT = {"content", "probe", "train@content_knn", "train@auto"}
TRAIN = {"train@pop", "train@boosted", "train@content_knn", "train@auto"}
READ = {"download", "prepare", "ratings"}
END = {"evaluate", "report"}


def code(name):
    return lambda project: project.edited.add(PACKAGE / name)


def append(name, text):
    def edit(project):
        with (project.folder / name).open("a") as file:
            file.write(text)

    return edit


def replace(name, content):
    return lambda project: (project.folder / name).write_bytes(content)


def cell(old, new):
    def edit(project):
        table = project.folder / "shop/items.csv"
        table.write_text(table.read_text().replace(old, new, 1))

    return edit


def params(**changes):
    return lambda project: project.set(**changes)


def touch(project):
    for file in (project.folder / "shop").rglob("*.*"):
        os.utime(file, (1, 1))


def other_vectors(project):
    np.save(project.folder / "shop/kinds.npy", np.random.default_rng(1).random((48, 4)))


EDITS = {
    "nothing": (lambda project: None, set()),
    "files' times": (touch, set()),
    "a network's code": (code("extractors/networks.py"), EXTRACT | TRAIN | {"race", "ratings"}),
    "a title": (cell("Thing 7", "Other 7"), READ | END),
    "a description": (
        cell("red mug", "tin cup"),
        READ | {"race", "extract_textual"} | WITH_CONTENT,
    ),
    "an attribute": (
        cell("brand0", "brand9"),
        READ | {"race", "extract_attributes"} | WITH_CONTENT,
    ),
    "a picture": (
        replace("shop/photos/5.png", picture(99)),
        {"images", "split", "race", "extract_visual", "ratings"} | WITH_CONTENT,
    ),
    "a sound": (
        replace("shop/sounds/0.wav", sound(77)),
        {"extract_audio", "ratings"} | WITH_CONTENT,
    ),
    "given vectors": (other_vectors, {"extract@back", "ratings"} | WITH_CONTENT),
    "a row": (append("shop/interactions.csv", "new,000,5,1\n"), READ | END | {"split"}),
    "the split": (params(split={"seed": 1}), {"split", "race", "probe"} | TRAIN),
    "how tables are read": (params(dataset={"encoding": "utf-8"}), {"download", "ratings"} | TRAIN),
    "a model's setting": (
        params(model_settings={"content_knn": {"neighbours": 7}}),
        {"content", "train@content_knn"},
    ),
    "an extractor": (
        params(extractor={"textual": "noise"}),
        {"extract_textual", "ratings"} | WITH_CONTENT,
    ),
    "a custom model": (append("custom_models/boosted.py", "\n"), {"content", "train@boosted"}),
    "its helper": (append("custom_models/_scale.py", "\n"), {"content", "train@boosted"}),
    "a file that its code names": (
        append("custom_models/boost.txt", "5"),
        {"content", "train@boosted"},
    ),
    "a file in its folder that no code names": (
        append("custom_models/sign.txt", "-"),
        {"content", "train@boosted"},
    ),
    "a file in a folder that it declares": (
        append("tables/extra.txt", "5"),
        {"content", "train@boosted"},
    ),
    "a file that its settings name": (append("floor.txt", "5"), {"train@boosted"}),
    "a custom extractor": (
        replace("custom_extractors/loudness.py", f"{LOUDNESS}\n".encode()),
        {"extract_audio", "ratings"},
    ),
    "a member of auto": (code("models/freedom.py"), {"train@auto"}),
    "a model that a helper names": (code("models/rp3beta.py"), {"train@boosted"}),
    "a listed model": (code("models/content_knn.py"), {"content", "train@content_knn"}),
    "the probe": (code("evaluation/probe/crossing.py"), {"race", "probe"}),
    "the training loop": (code("training/loop.py"), TRAIN),
    "an extractor's code": (code("extractors/onehot.py"), {"extract_attributes", "ratings"}),
    "a source": (code("datasets/sources/local.py"), {"download", "ratings"}),
    "another source": (code("datasets/sources/amazon.py"), set()),
    "the gallery": (code("report/gallery.py"), {"evaluate"}),
    "the page": (code("report/templates/index.html"), {"report", "ratings"}),
    "the rating track": (code("ratings/ranks.py"), {"ratings"}),
    "the command line": (code("cli.py"), set()),
}


@pytest.fixture(scope="module")
def module_patch(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        yield patch


@pytest.fixture(scope="module")
def finished(tmp_path_factory, checkpoints, module_patch):
    folder = tmp_path_factory.mktemp("reruns") / "project"
    dataset = write_shop(folder / "shop")
    add_columns(dataset, audio=write_sounds(folder / "shop"), brand=["brand0", "brand1"] * 24)
    write_kinds(folder / "shop")
    files = {
        "custom_models/boosted.py": BOOSTED,
        "custom_models/_scale.py": "SCALE = 2\nTEACHER = 'rp3beta'",
        "custom_models/boost.txt": "1.",
        "custom_extractors/loudness.py": LOUDNESS,
        "floor.txt": "0.",
        "tables/extra.txt": "0.",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    shutil.copytree(checkpoints["resnet50"], folder / "weights")
    tables = {name: f"shop/{name}.csv" for name in ("interactions", "items")}
    chosen = {"textual": "tfidf", "audio": "loudness", "attributes": "onehot"}
    project = Project(
        folder,
        dataset={"name": "local", "attributes": ["brand"], **tables},
        modalities={"back": {"kind": "image"}},
        extractor=chosen | {"back": "precomputed", "back_file": "shop/kinds.npy"},
        extractors={"resnet50": {"checkpoint": "./weights"}},
        models=["pop", "boosted", "content_knn", "auto"],
        model_settings={"boosted": {"floor_file": "floor.txt"}, "auto": {"seconds": 1e-9}},
        seeds=1,
        tuning={"quick": False},
        ratings={"algorithms": ["mean", "auto"]},
    )
    project.edited, project.rated, read = set(), [], Path.read_bytes

    def rate(split, name, options):
        project.rated.append((name, split.arrays["content_widths"].tolist()))
        return runs.Outcome("ok", rmse=1.0, mae=1.0)

    # The package's files are edited only as this process reads them.
    module_patch.setattr(Path, "read_bytes", lambda x: read(x) + b"\n" * (x in project.edited))
    module_patch.setattr(runs, "run", rate)
    module_patch.setattr(charts, "_address", lambda axes: "")  # Drawing is slow.
    module_patch.setenv("RECEVAL_CACHE", str(folder.parent / "cache"))
    assert project.repro(module_patch) >= EXTRACT | TRAIN | READ | END
    return project


@pytest.fixture
def project(finished, monkeypatch):
    monkeypatch.setenv("RECEVAL_CACHE", str(finished.folder.parent / "cache"))
    finished.rated.clear()
    return finished


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_reruns_exactly_its_stages(project, monkeypatch, name):
    edit, expected = EDITS[name]
    edit(project)
    ran = project.repro(monkeypatch)
    # These follow only if a time that they record happens to differ.
    timed = END if ran & (TRAIN | EXTRACT) else set()
    timed = timed | ({"content", "probe"} - expected if ran & EXTRACT else set())
    assert ran - timed == expected - timed
    if name == "the rating track":
        assert not project.rated


def test_the_rating_track_alone_reads_the_chosen_extractors_features(project, monkeypatch):
    project.set(extractor={"textual": "noise", "noise_width": 9})
    assert project.repro(monkeypatch, "ratings") == {"ratings"}
    [(name, widths)] = project.rated
    assert (name, len(widths), widths[1]) == ("auto", 5, 9)


def test_a_copy_elsewhere_reruns_nothing_and_then_reads_its_own_files(
    project, tmp_path, monkeypatch, capsys
):
    project.repro(monkeypatch)
    copy = Project(shutil.copytree(project.folder, tmp_path / "copy", copy_function=shutil.copy))
    assert not copy.repro(monkeypatch)
    (copy.folder / "shop/photos/6.png").write_bytes(picture(66))
    copy.repro(monkeypatch, "extract_visual")
    assert "resnet50: encoded 1 new inputs" in capsys.readouterr().out
