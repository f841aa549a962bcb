import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from pipeline.messages.errors import UserError
from pipeline.project import scaffold
from pipeline.project.config import load_params, parse_params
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


def test_the_template_states_the_defaults():
    assert load_params(scaffold.TEMPLATE / "defaults.yaml") == parse_params({"protocol": "auto"})


def test_this_repository_is_a_project_from_the_template():
    # Without -P, an experiment's copy of this checkout runs its own copy of the code.
    stages = (scaffold.TEMPLATE / "stages.yaml").read_text().replace("python -P", "python")
    assert YAML(typ="safe").load(stages) == YAML(typ="safe").load(REPOSITORY / "dvc.yaml")
    for name in ("data-readme", "dvc-config", "dvcignore"):
        assert (REPOSITORY / scaffold.FILES[name]).read_text() == (
            scaffold.TEMPLATE / name
        ).read_text()
    # Values may differ: an experiment rewrites them.
    ours, template = (
        YAML(typ="safe").load(path)
        for path in (REPOSITORY / "params.yaml", scaffold.TEMPLATE / "defaults.yaml")
    )
    assert ours.keys() == template.keys()


def test_init_makes_a_committed_project_and_overwrites_nothing(tmp_path):
    scaffold.create(tmp_path / "new")
    assert scaffold.git(tmp_path / "new", "status", "--porcelain").stdout == ""
    assert scaffold.git(tmp_path / "new", "rev-list", "--count", "HEAD").stdout == "1\n"
    settings = Project(tmp_path / "new").run("dvc", "config", "--list", "--project")
    assert {"core.analytics=false", "core.check_update=false"} <= set(settings.split())
    with pytest.raises(UserError, match="already has dvc.yaml"):
        scaffold.create(tmp_path / "new")


@pytest.mark.parametrize(
    ("written", "protocol"),
    [("", "default"), ("protocol: null\n", "default"), ("protocol: mmrec\n", "mmrec")],
)
def test_an_upgrade_leaves_the_protocol_alone(tmp_path, written, protocol):
    scaffold.create(tmp_path)
    assert load_params(tmp_path / "params.yaml").protocol == "auto"
    assert not scaffold.upgrade(tmp_path)
    (tmp_path / "params.yaml").write_text(f"{written}models: [pop]\n")
    scaffold.upgrade(tmp_path)
    assert load_params(tmp_path / "params.yaml").protocol == protocol


def test_check_imports_nothing_heavy(tmp_path):
    scaffold.create(tmp_path)
    code = "import sys, pipeline.cli as c; c.stage('check'); print(*sys.modules)"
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
