import re
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from docs.generate import project_files
from pipeline.extractors.catalogue import BUILT_IN
from pipeline.messages.errors import UserError
from pipeline.project import scaffold
from pipeline.project.config import parse_params
from tests.projects import REPOSITORY, Project, write_shop


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"modles": []}, "unknown key 'modles'. Valid keys: .*models"),
        ({"modles": None}, "unknown key 'modles'"),
        ({"training": {"epoch": 3}}, "training: unknown key 'epoch'. Valid keys: epochs"),
        ({"training": {"epochs": 0}}, "training.epochs: .*1, not 0"),
        ({"dataset": {"name": "ofice"}}, "dataset.name: .*'ofice'. Valid: demo, office"),
        ({"dataset": {"name": "local"}}, "needs dataset.interactions"),
        ({"extractor": {"visual": "clpi"}}, "'clpi' is no visual extractor. Valid: resnet50.*clip"),
        ({"extractor": {"visual": "sbert"}}, "'sbert' is no visual extractor"),
        ({"extractor": {"shuffle": "both"}}, "extractor.shuffle .*visual, textual.*all"),
        ({"extractors": {"auto": BUILT_IN["clip"]}}, "auto is taken"),
        ({"split": {"method": "random"}}, "split.method: .*'paper'"),
        ({"split": {"windows": 2}}, "windows needs the method temporal"),
        ({"split": {"test_from": "2024-01-05"}}, "test_from needs the method temporal"),
        ({"split": {"test_from": "05/01/2024"}}, "split.test_from: '05/01/2024' is not a date"),
        (
            {"protocol": "auto", "split": {"method": "cold_items", "test_from": "2024-01-05"}},
            "test_from needs the method temporal, not cold_items",
        ),
        (
            {"split": {"validation_from": "2024-01-05", "test_from": "2024-01-05"}},
            "validation_from must lie before test_from",
        ),
        ({"models": ["fredom"]}, "'fredom'. Valid: .*freedom"),
        ({"models": "pop"}, "models: .*list"),
        (
            {"model_settings": {"freedom": {"layer": 2}}},
            "model_settings.freedom: .*'layer'.*layers",
        ),
    ],
)
def test_a_mistake_names_the_key_and_what_is_valid(given, message):
    with pytest.raises(UserError, match=message):
        parse_params(given)


@pytest.mark.parametrize("protocol", ["auto", "default", "paper", "mmrec"])
def test_a_new_project_leaves_every_value_to_its_protocol(tmp_path, protocol):
    scaffold.create(tmp_path)
    written = YAML(typ="safe").load(tmp_path / "params.yaml") | {"protocol": protocol}
    assert parse_params(written) == parse_params({"protocol": protocol})


def test_a_new_project_explains_each_setting_and_starts_with_the_newcomers(tmp_path):
    scaffold.create(tmp_path)
    text = (tmp_path / "params.yaml").read_text()
    lines = [line for line in text.splitlines() if ": " in line and "{checkpoint: " not in line]
    assert [line for line in lines if not re.search(r"# \S", line)] == []
    first = YAML(typ="safe").load(text)
    assert list(first)[:3] == ["models", "extractor", "dataset"]
    assert list(first["extractor"])[:2] == ["visual", "textual"]
    assert list(first["dataset"])[:3] == ["name", "interactions", "items"]
    assert re.search(r"\n  epochs: null +#.*\b200\b", text)


def test_this_repository_is_a_project_from_the_template():
    """If it is not, run: python -m docs.generate"""
    for path, text in project_files().items():
        assert path.read_text(encoding="utf-8") == text
    assert "-P" not in (REPOSITORY / "dvc.yaml").read_text()
    for name in ("data-readme", "dvc-config", "dvcignore"):
        assert (REPOSITORY / scaffold.FILES[name]).read_text() == (
            scaffold.TEMPLATE / name
        ).read_text()


def test_init_makes_a_committed_project_and_overwrites_nothing(tmp_path):
    scaffold.create(tmp_path / "new")
    assert scaffold.git(tmp_path / "new", "status", "--porcelain").stdout == ""
    assert scaffold.git(tmp_path / "new", "rev-list", "--count", "HEAD").stdout == "1\n"
    settings = Project(tmp_path / "new").run("dvc", "config", "--list", "--project")
    assert {"core.analytics=false", "core.check_update=false"} <= set(settings.split())
    with pytest.raises(UserError, match="already has dvc.yaml"):
        scaffold.create(tmp_path / "new")


def test_init_and_check_import_nothing_heavy(tmp_path):
    code = (
        "import pathlib, sys, pipeline.cli as c; c.init(pathlib.Path()); c.stage('check'); "
        "print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert not {"torch", "numba", "transformers", "pandas"} & set(output.split())


def test_check_refuses_what_cannot_work(tmp_path, monkeypatch):
    dataset = write_shop(tmp_path / "shop")
    del dataset["items"]
    shop = Project(tmp_path / "p", dataset=dataset)
    with pytest.raises(UserError, match="extractor.visual is resnet50, but no item has any image"):
        shop.run_stages(monkeypatch, until="check")
    shop.set(extractor={"visual": "none", "textual": "none"})
    with pytest.raises(UserError, match="need item features: vbpr, freedom"):
        shop.run_stages(monkeypatch, until="check")
