"""`protocol: auto` spends no effort where it cannot change the answer. The shops are synthetic."""

import numpy as np
import pandas as pd
import pytest

from pipeline.project.config import parse_params
from pipeline.project.stages.resolving import resolve
from tests.projects import Project
from tests.test_clock import DAY, grocer

TRAINED = {"bprmf", "lightgcn"}


def local(folder, rows):
    rows.to_csv(folder / "orders.csv", index=False)
    return {"name": "local", "interactions": str(folder / "orders.csv")}


@pytest.mark.parametrize(
    ("own", "is_skipped"),
    [({}, True), ({"seeds": 3}, False), ({"models": ["bprmf", "lightgcn", "blend"]}, False)],
)
def test_frequent_repeats_rule_out_timeless_models_unless_the_user_chose(tmp_path, own, is_skipped):
    given = {"protocol": "auto", "dataset": local(tmp_path, grocer()), **own}
    resolution = resolve(parse_params(given))
    assert TRAINED.isdisjoint(resolution.params.models) == is_skipped == resolution.may_stop_early
    assert not is_skipped or "set seeds to 3" in resolution.skipped_models["bprmf"]


def test_the_demo_runs_in_full():
    resolution = resolve(parse_params({"protocol": "auto"}))
    assert set(resolution.params.models) > TRAINED and not resolution.may_stop_early


@pytest.mark.slow
def test_a_model_far_behind_a_baseline_gets_one_seed(tmp_path, monkeypatch):
    """Each user walks along the items from a random start, which only order can foretell."""
    random = np.random.default_rng(0)
    rows = [
        (user, (start + step) % 200, DAY * (day + step))
        for user, (start, day) in enumerate(random.integers(200, size=(300, 2)))
        for step in range(40)
    ]
    dataset = local(tmp_path, pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"]))
    project = Project(tmp_path / "p", protocol="auto", dataset=dataset)
    project.set(models=parse_params({}).models, training={"epochs": 2})
    written = project.folder / "params.yaml"
    written.write_text(written.read_text().replace("\nseeds: 1", "\nseeds: null"))
    project.run_stages(monkeypatch)
    run = project.json("data/runs/bprmf/run.json")
    assert len(run["validation"]) == 1 and "set seeds to 3" in run["stopped_early"]
    assert not (project.folder / "data/runs/bprmf/trials.csv").exists()
    assert project.json("answer.json")["choice"]["model"] == "blend"
    assert "one seed and no search" in (project.folder / "report/index.html").read_text()
