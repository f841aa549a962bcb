import re

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.extractors.catalogue import BUILT_IN
from pipeline.messages.errors import UserError
from pipeline.project.config import check_model, parse_params
from pipeline.training.content import fuse, principal_components
from pipeline.training.tuning import grid_points
from tests.planted import MODELS, TRAINED
from tests.projects import REPOSITORY, Project, write_shop

NO_CONTENT = {"visual": "none", "textual": "none"}


@pytest.mark.parametrize("protocol", ["paper", "mmrec"])
def test_every_setting_and_grid_point_is_valid(protocol):
    params = parse_params({"protocol": protocol})
    for name in MODELS:
        check_model(params, name)


def test_the_papers_grids_have_ten_points():
    spaces = parse_params({"protocol": "paper"}).tuning.spaces
    assert {len(list(grid_points(spaces[name]))) for name in TRAINED} == {10}


def test_the_users_values_win_over_the_protocols():
    params = parse_params(
        {
            "protocol": "paper",
            "training": {"epochs": 7, "batch_size": None},
            "model_settings": {"bprmf": {"learning_rate": 0.5}},
            "tuning": {"spaces": {"lightgcn": {"layers": [1, 2]}}},
        }
    )
    assert (params.training.epochs, params.training.patience, params.seed) == (7, 0, 123)
    assert params.model_settings["bprmf"] == {"sampler": "user", "learning_rate": 0.5}
    assert list(params.tuning.spaces["bprmf"]) == ["regularization"]
    assert params.tuning.spaces["lightgcn"] == {"layers": [1, 2]}
    assert len(params.tuning.spaces["vbpr"]) == 2


@pytest.mark.parametrize(("protocol", "trials"), [("paper", 10), ("mmrec", 7)])
def test_a_protocol_runs_its_grid_and_keeps_the_best_on_validation(
    tmp_path, monkeypatch, protocol, trials
):
    dataset = write_shop(tmp_path / "shop")
    project = Project(tmp_path / "p", dataset=dataset, extractor=NO_CONTENT, protocol=protocol)
    project.set(models=["pop", "bprmf"], training={"epochs": 3})
    project.run_stages(monkeypatch)
    tried = pd.read_csv(project.folder / "data/runs/bprmf/trials.csv")
    run = project.json("data/runs/bprmf/run.json")
    assert len(tried) == trials
    assert (
        run["settings"]["regularization"] == tried["regularization"][tried["validation"].idxmax()]
    )
    assert ("graded_ndcg@20" if protocol == "paper" else "recall@50") in project.json(
        "metrics.json"
    )["pop"]


@pytest.mark.parametrize(
    ("cold_users", "cold_items", "recall"),
    [(True, True, 100), (False, False, 50), (True, False, 75)],
)
def test_users_and_items_without_training_rows(
    tmp_path, monkeypatch, cold_users, cold_items, recall
):
    rows = "a,1,train b,2,train b,3,train a,3,validation a,2,test a,new,test cold,1,test"
    (tmp_path / "rows.csv").write_text("\n".join(["user,item,split", *rows.split()]))
    project = Project(
        tmp_path / "p",
        dataset={
            "name": "local",
            "interactions": str(tmp_path / "rows.csv"),
            "min_interactions": 0,
        },
        split={"method": "given"},
        extractor=NO_CONTENT,
        models=["pop"],
        evaluation={
            "cold_users": cold_users,
            "cold_items": cold_items,
            "metrics": ["recall", "coverage"],
        },
    )
    project.run_stages(monkeypatch)
    assert project.json("metrics.json")["pop"]["recall@20"] == recall


def test_fusion():
    rows = {"a": [1.0, 2.0], "b": [3.0, 6.0], "c": [2.0, 1.0]}
    features = {name: torch.tensor([row]) for name, row in rows.items()}
    expected = {
        "concatenate": [1, 2, 3, 6, 2, 1],
        "sum": [6, 9],
        "product": [6, 12],
        "mean": [2, 3],
    }
    assert {how: fuse(features, how)[0].tolist() for how in expected} == expected
    with pytest.raises(UserError, match="needs equal widths, but a has 2, b has 2, c has 1"):
        fuse(features | {"c": torch.ones(1, 1)}, "sum")


def test_pca_keeps_the_distances_of_low_rank_features_and_the_random_state():
    x = torch.randn(80, 5) @ torch.randn(5, 60) + 3
    state = torch.get_rng_state()
    reduced = principal_components(x, 5)
    assert reduced.shape == (80, 5) and torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(torch.pdist(reduced), torch.pdist(x), atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_every_model_runs_on_fused_towers(tmp_path, monkeypatch, checkpoints):
    project = Project(
        tmp_path / "p",
        dataset=write_shop(tmp_path / "shop"),
        extractor={"visual": "clip", "textual": "clip", "fusion": "mean", "pca": 8},
        extractors={"clip": {"checkpoint": checkpoints["clip"]}},
        models=MODELS,
        tuning={"seconds": 2},
        training={"epochs": 1},
    )
    project.run_stages(monkeypatch)
    fused = project.json("metrics.json")
    assert list(fused) == MODELS

    # The same mean, made here and given as the only modality, must give the same results.
    towers = [project.table(f"data/features/{m}.parquet") for m in ("visual", "textual")]
    mean = (towers[0]["embedding"] + towers[1]["embedding"]) / 2
    towers[0].assign(embedding=mean).to_parquet(file := tmp_path / "mean.parquet")
    alone = {"visual": "precomputed", "visual_file": str(file), "textual": "none", "fusion": "none"}
    project.set(extractor=alone, models=["content_knn", "vbpr", "freedom", "blend"])
    project.run_stages(monkeypatch, until="evaluate")
    assert project.json("metrics.json").items() <= fused.items()


def test_the_documented_model_runs(tmp_path, monkeypatch, checkpoints):
    page = (REPOSITORY / "docs/research.md").read_text()
    project = Project(
        tmp_path / "p",
        dataset=write_shop(tmp_path / "shop"),
        extractor={"visual": "none"},
        extractors={"sbert": {"checkpoint": checkpoints["sbert"]}},
        models=["pop", "smooth"],
        model_settings={"smooth": {"neighbours": 5}},
    )
    (project.folder / "custom_models").mkdir()
    (project.folder / "custom_models/smooth.py").write_text(
        re.findall(r"(?s)```python\n(.*?)```", page)[1]
    )
    project.run_stages(monkeypatch)
    metrics = project.json("metrics.json")
    assert metrics["smooth"]["ndcg@20"] > 1.5 * metrics["pop"]["ndcg@20"]


def test_the_listings_name_everything(tmp_path, monkeypatch):
    def first_words(*command):
        return {line.split()[0] for line in CliRunner().invoke(app, command).output.splitlines()}

    monkeypatch.chdir(tmp_path)
    assert first_words("models") >= set(MODELS)
    assert first_words("models", "freedom") >= {"edge_dropout", "learning_rate"}
    assert first_words("extractors") >= {*BUILT_IN, "none"}
