"""Each stage gives its outputs in a folder that holds only what it declares. Data is synthetic."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from ruamel.yaml import YAML

from pipeline import api, cli
from pipeline.project.scaffold import TEMPLATE, body_of, entry_path
from pipeline.ratings import runs
from pipeline.report import charts
from pipeline.store.files import file_digest, files_under
from tests.projects import Project, add_columns, write_kinds, write_shop, write_sounds

pytestmark = pytest.mark.slow

MODELS = ["pop", "content_knn", "vbpr"]
DECLARED = {"back": {"kind": "image"}}
# What the user brings, each of which counts as a whole.
OWN_FILES = [
    "shop/interactions.csv",
    "shop/items.csv",
    "shop/photos",
    "shop/sounds",
    "shop/kinds.npy",
    "weights",
]
# Where work runs does not change its result, so no stage depends on it.
CLUSTER_PLAN = "data/plans/cluster.json"
# `dvc repro ratings` must run no other stage, so it only looks whether these are there.
RATINGS_LOOK_AT = ["data/features", "data/prepared"]
# These are measured anew by each fit.
COSTS = ("cost", "seconds")


def template_stages():
    """By DVC's name. `check` always runs, so it may read anything."""
    template = YAML(typ="safe").load(TEMPLATE / "stages.yaml")["stages"]
    del template["check"]
    repeats = {"${models}": MODELS, "${modalities}": DECLARED}
    found = {}
    for name, stage in template.items():
        if "foreach" not in stage:
            found[name] = stage
            continue
        for item in repeats[stage["foreach"]]:
            text = re.sub(r"\$\{(item|key)\}", item, json.dumps(body_of(stage)))
            found[f"{name}@{item}"] = json.loads(text)
    return found


STAGES = template_stages()


def run_stage(stage):
    word, *arguments = stage["cmd"].partition(" stage ")[2].split()
    cli.stage(word, arguments)


def rate(split, name, options):
    """Stands in for an algorithm, with an error that shows how many columns it was given."""
    return runs.Outcome("ok", rmse=1.0 + split.arrays["content"].shape[1], mae=1.0, seconds=1.0)


def plans():
    cli.stage("check")
    return {file.as_posix(): file.read_bytes() for file in files_under(Path("data/plans"))}


def plans_with_its_digest(place):
    """Those that change with its content."""
    file = files_under(place)[0]
    content = file.read_bytes()
    file.write_bytes(content + b"\n")
    changed = plans()
    file.write_bytes(content)
    return {name for name, plan in plans().items() if plan != changed[name]}


@pytest.fixture(scope="module", params=["paper", "temporal"])
def whole(request, tmp_path_factory, checkpoints):
    """A finished run, in which every stage has work to do."""
    folder = tmp_path_factory.mktemp("declared") / "project"
    dataset = write_shop(folder / "shop")
    add_columns(dataset, audio=write_sounds(folder / "shop"), brand=["brand0", "brand1"] * 24)
    write_kinds(folder / "shop")
    shutil.copytree(checkpoints["resnet50"], folder / "weights")
    project = Project(
        folder,
        dataset={
            "name": "local",
            "interactions": "shop/interactions.csv",
            "items": "shop/items.csv",
            "attributes": ["brand"],
        },
        split={"method": request.param},
        modalities=DECLARED,
        extractor={
            "textual": "tfidf",
            "audio": "whisper",
            "attributes": ["onehot", "noise"],
            "back": "precomputed",
            "back_file": "shop/kinds.npy",
        },
        extractors={
            "resnet50": {"checkpoint": "./weights"},
            "whisper": {"checkpoint": checkpoints["whisper"]},
        },
        models=MODELS,
        training={"epochs": 1},
        ratings={"algorithms": ["mean", "auto"]},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder.parent / "cache"))
        patch.setattr(runs, "run", rate)
        patch.setattr(charts, "_address", lambda axes: "")  # Drawing is slow.
        project.run_stages(patch)
        project.digests_in = {name: plans_with_its_digest(Path(name)) for name in OWN_FILES}
        yield project


def declared_inputs(whole, stage):
    deps = [entry_path(x) for x in stage["deps"]]
    own = [name for name, places in whole.digests_in.items() if places & set(deps)]
    said = "".join((whole.folder / x).read_text() for x in deps if x.endswith(".json"))
    made = files_under(whole.folder / "data")
    digested = [x.relative_to(whole.folder) for x in made if file_digest(x) in said]
    looked_at = RATINGS_LOOK_AT if stage is STAGES["ratings"] else []
    return ["params.yaml", CLUSTER_PLAN, *deps, *own, *digested, *looked_at]


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


def content_of(file):
    if file.name == "run.json":
        return {k: x for k, x in json.loads(file.read_text()).items() if k not in COSTS}
    if file.name == "trials.csv":
        return pd.read_csv(file).drop(columns="seconds").to_csv()
    if file.suffix == ".safetensors":
        return api.load(file).recommend(k=5).to_csv()
    return file.read_bytes()


def outputs(folder, stage):
    places = [folder / entry_path(x) for x in [*stage["outs"], *stage.get("metrics", [])]]
    files = [file for place in places for file in files_under(place)]
    return {file.relative_to(folder).as_posix(): content_of(file) for file in files}


def differing_outputs(whole, stage, folder, monkeypatch):
    """Between the whole run and one on the declared inputs alone."""
    for name in declared_inputs(whole, stage):
        copy(whole.folder / name, folder / name)
    monkeypatch.setenv("RECEVAL_CACHE", str(whole.folder.parent / "cache"))
    monkeypatch.chdir(folder)
    run_stage(stage)
    expected = outputs(whole.folder, stage)
    found = outputs(folder, stage)
    assert expected
    return {name for name in expected | found if expected.get(name) != found.get(name)}


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_needs_only_what_it_declares(whole, name, tmp_path, monkeypatch):
    assert differing_outputs(whole, STAGES[name], tmp_path / "alone", monkeypatch) == set()


def without_dep(name, dep):
    stage = STAGES[name]
    assert dep in stage["deps"]
    return stage | {"deps": [x for x in stage["deps"] if x != dep]}


def test_an_undeclared_file_that_a_stage_needs_is_noticed(whole, tmp_path, monkeypatch):
    stage = without_dep("probe", "data/split/validation.parquet")
    with pytest.raises(api.UserError, match="validation.parquet"):
        differing_outputs(whole, stage, tmp_path / "alone", monkeypatch)


def test_an_undeclared_file_that_a_stage_only_looks_for_is_noticed(whole, tmp_path, monkeypatch):
    stage = without_dep("evaluate", "data/images")
    differing = differing_outputs(whole, stage, tmp_path / "alone", monkeypatch)
    assert "data/evaluation/summary.json" in differing
