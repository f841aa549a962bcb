"""`receval init --upgrade`, and what tells a project to run it."""

import re
import tarfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pipeline import cli
from pipeline.messages.errors import UserError
from pipeline.project import scaffold
from pipeline.project.config import load_params
from tests.projects import Project

FIRST_RELEASE = Path(__file__).parent / "formats" / "v1" / "project.tar.xz"
PARAMS = Path("params.yaml")
STAGES = Path("dvc.yaml")
REPORT_PLAN = "      - data/plans/report.json\n"
RETIRED = """\
models: [pop, blend]  # Ours.
model_settings:
  blend:
    # Above a retired key.
    lean: false
    # Above a key that stays.
    row_entries: 300  # Beside it.
    clock: false
    order: false
  # Above another model.
  buy_again:  # Beside a model that is left empty.
    # Above its only key.
    half_life_days: 0
  trending: {half_life_days: 7}

# Above a section.
tuning:
  spaces:
    blend: {closed_forms: [true, false], rough_users: {low: 10, high: 99}, clock: [true]}
    buy_again:
      half_life_days: [0, 30, 60]
# At the end.
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    cli.init(tmp_path)
    monkeypatch.chdir(tmp_path)


def upgrade():
    cli.init(upgrade=True)


def read(file):
    return YAML(typ="safe").load(file)


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


def test_a_new_project_is_left_as_it_is(project):
    scaffold.require_current_stages()
    upgrade()
    assert scaffold.git(Path(), "status", "--porcelain").stdout == ""
    assert load_params().protocol == "auto"


@pytest.mark.parametrize(
    ("written", "protocol"),
    [("", "default"), ("protocol: null\n", "default"), ("protocol: mmrec\n", "mmrec")],
)
def test_an_upgrade_leaves_the_protocol_alone(project, written, protocol):
    PARAMS.write_text(f"{written}models: [pop]\ntraining: {{epochs: 3}}\n")
    upgrade()
    params = load_params()
    assert (params.protocol, params.models, params.training.epochs) == (protocol, ["pop"], 3)


def test_retired_settings_are_refused_until_an_upgrade_removes_them(project, capsys):
    PARAMS.write_text(RETIRED)
    with pytest.raises(UserError, match="model_settings.blend.lean.*receval init --upgrade"):
        cli.stage("check")
    upgrade()
    said = capsys.readouterr().out
    for key in ("lean", "clock", "order", "closed_forms", "rough_users", "half_life_days"):
        assert f".{key}" in said
    params = load_params()
    assert params.model_settings == {
        "blend": {"row_entries": 300},
        "buy_again": {},
        "trending": {"half_life_days": 7},
    }
    assert params.tuning.spaces == {"blend": {}, "buy_again": {"half_life_days": [30, 60]}}


def test_comments_stay_where_they_were(project):
    PARAMS.write_text(RETIRED)
    upgrade()
    text = PARAMS.read_text()
    for comment in re.findall("#.*", RETIRED):
        assert text.count(comment) == 1
    assert re.search(r"stays.\n +row_entries: 300 +# Beside it", text)
    assert "# Above another model.\n  buy_again:" in text
    assert "# Above a section.\ntuning:" in text


@pytest.mark.parametrize("written", ["model_settings: 3", "tuning: {spaces: {blend: [lean]}}"])
def test_a_malformed_section_is_named(project, written):
    PARAMS.write_text(written)
    with pytest.raises(UserError, match=written.partition(":")[0]):
        load_params()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n  report:\n", "\n  my_report:\n"),
        (REPORT_PLAN, "      - notes.txt\n"),
        ("- report/index.html\n", "- report/other.html\n"),
        ("- data/plans/train/${item}.json\n", "- notes.txt\n"),
        ("- metrics.json:\n", "- other.json:\n"),
    ],
)
def test_a_project_that_lacks_a_stage_or_a_file_is_told_to_upgrade(project, old, new):
    edit(STAGES, old, new)
    with pytest.raises(UserError, match="receval init --upgrade"):
        scaffold.require_current_stages()
    upgrade()
    scaffold.require_current_stages()


def test_a_users_additions_to_the_stages_are_accepted_and_kept(project):
    mine = "stages:\n  # My stage.\n  mine:\n    cmd: echo\n    deps: [data/split/gone.parquet]\n"
    edit(STAGES, "stages:\n", mine)
    edit(STAGES, REPORT_PLAN, f"{REPORT_PLAN}      - data/shop/items.csv  # My table.\n")
    edit(STAGES, "- report/index.html\n", "- report/index.html: {cache: false}\n")
    scaffold.require_current_stages()
    expected = read(STAGES)
    edit(STAGES, REPORT_PLAN, "")
    upgrade()
    assert read(STAGES) == expected
    assert "# My stage.\n  mine:" in STAGES.read_text()
    assert "# My table." in STAGES.read_text()


def test_files_that_only_an_earlier_release_had_are_dropped(project):
    expected = read(STAGES)
    edit(STAGES, "      - data/plans\n", "      - data/plans\n      - data/gone\n")
    gone = ["data/gone/table.parquet", "data/split/gone.parquet", "data/runs"]
    edit(STAGES, REPORT_PLAN, REPORT_PLAN + "".join(f"      - {path}\n" for path in gone))
    upgrade()
    assert read(STAGES) == expected


def test_a_file_that_another_stage_now_writes_moves_there(project):
    expected = read(STAGES)
    gains = "      - gains.json:\n          cache: false\n"
    edit(STAGES, gains, "")
    edit(STAGES, "      - data/probe.json\n", f"      - data/probe.json\n    metrics:\n{gains}")
    upgrade()
    assert read(STAGES) == expected


@pytest.mark.slow
def test_a_project_of_the_first_release_runs_after_an_upgrade(tmp_path, monkeypatch, own_cache):
    with tarfile.open(FIRST_RELEASE) as archive:
        archive.extractall(tmp_path, filter="data")
    old_project = Project(tmp_path / "project")
    scaffold.git(old_project.folder, "init")
    monkeypatch.chdir(old_project.folder)
    before = load_params()
    with pytest.raises(UserError, match="receval init --upgrade"):
        scaffold.require_current_stages()
    upgrade()
    assert load_params() == before
    assert re.search(r"audio: none +# whisper", PARAMS.read_text())
    template = read(scaffold.TEMPLATE / "stages.yaml")["stages"]
    assert read(STAGES)["stages"] == template

    upgraded = [PARAMS.read_text(), STAGES.read_text()]
    upgrade()
    assert [PARAMS.read_text(), STAGES.read_text()] == upgraded
    old_project.set(extractor={"audio": "noise"}, models=["content_knn"])
    assert "extract_audio" in old_project.repro(monkeypatch)
