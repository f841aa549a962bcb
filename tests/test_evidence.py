"""Controls, the cold and temporal splits, slices and feature checks, in whole runs."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pipeline import api
from pipeline.evaluation.slices import slices
from pipeline.extractors.noise import noise
from pipeline.messages.errors import UserError
from tests.checkpoints import picture
from tests.projects import Project, write_kinds, write_shop


@pytest.mark.slow
def test_cold_items_need_real_content(tmp_path, monkeypatch, capsys):
    project = Project(
        tmp_path / "p",
        dataset=write_shop(tmp_path / "shop", users=200, items=160) | {"min_interactions": 0},
        split={"method": "cold_items"},
        models=["pop", "bm3", "content_knn", "blend", "freedom"],
        training={"epochs": 10, "metric": "ndcg@5"},
        evaluation={"cutoffs": [5]},
    )
    real = {"visual": "none", "textual": "precomputed", "textual_file": write_kinds(tmp_path, 160)}
    scores = {}
    for name, changes in (
        ("shuffled", {"shuffle": "textual"}),
        ("noise", {"textual": "noise"}),
        ("real", {}),
    ):
        project.set(extractor=real | {"shuffle": "none"} | changes)
        project.run_stages(monkeypatch, until="evaluate" if changes else "report")
        scores[name] = {model: row["ndcg@5"] for model, row in project.json("metrics.json").items()}
    for model in ("content_knn", "blend", "freedom"):
        assert scores["real"][model] > 2 * max(scores["noise"][model], scores["shuffled"][model])

    train, validation, test = (
        set(project.table(f"data/split/{part}.parquet")["item_id"])
        for part in ("train", "validation", "test")
    )
    assert not train & validation and not (train | validation) & test
    lists = project.table("data/runs/blend/recommendations.parquet")
    assert set(lists["item_id"]) <= test
    assert (
        api.load("data/runs/blend/model.safetensors")
        .recommend()
        .drop(columns="title")
        .equals(lists)
    )
    marked = [
        line.split()[1] for line in capsys.readouterr().out.splitlines() if "cannot score" in line
    ]
    assert marked == ["pop", "bm3"]


def test_spreads_and_per_user_metrics_agree_with_the_means(tmp_path, monkeypatch):
    project = Project(
        tmp_path / "p",
        dataset=write_shop(tmp_path / "shop"),
        extractor={"visual": "none", "textual": "none"},
        split={"method": "temporal"},
        models=["itemknn", "bprmf"],
        training={"epochs": 2},
        seeds=3,
    )
    project.run_stages(monkeypatch, until="evaluate")
    by_seed = project.table("data/per_user.parquet").groupby(["model", "seed"])["ndcg@20"].mean()
    assert (len(by_seed["bprmf"]), len(by_seed["itemknn"])) == (3, 1)
    for model, metrics in project.json("metrics.json").items():
        assert metrics["ndcg@20"] == pytest.approx(by_seed[model].mean(), abs=1e-5)
    spreads = project.json("data/evaluation/summary.json")["spreads"]
    assert spreads["bprmf"]["ndcg@20"] == pytest.approx(by_seed["bprmf"].std(), abs=1e-5)


def test_the_temporal_split_cuts_everyone_at_the_same_moments():
    times = [9, 1, 2, 3, 4, 5, 6, 7, 8, 6]
    rows = pd.DataFrame(
        {"user_id": list("ababababab"), "item_id": list("0123456789"), "timestamp": times}
    )
    parts = api.split(rows, "temporal")
    assert [part["timestamp"].tolist() for part in parts.values()] == [
        [1, 2, 3, 4, 5, 6, 6],
        [7],
        [9, 8],
    ]
    with pytest.raises(UserError, match="10 rows have no timestamp"):
        api.split(rows.drop(columns="timestamp"), "temporal")


def test_slices():
    train = sparse.csr_array(np.array([[1, 0, 0, 0, 0], [1, 1, 1, 0, 0], [0, 0, 0, 0, 0]]))
    # The sixth item is outside the catalogue.
    test = sparse.csr_array(np.array([[0, 1, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0]]))
    lists = np.array([[1, 2], [3, 4], [0, 1]])
    found = {
        name: (part.users.tolist(), part.mean(lists[part.users], "recall@2"))
        for name, part in slices(train, test).items()
    }
    assert found == {
        "unseen items": ([0, 1], 0),
        "long-tail items": ([0], 100),
        "popular items": ([2], 100),
        "users with no rows": ([2], 100),
        "users with 1 rows": ([0], 50),
        "users with 2–3 rows": ([1], 0),
    }


def test_noise_depends_on_the_id_and_the_modality_alone():
    def vectors(ids, modality="visual"):
        return next(noise(ids, modality, 64))[1]

    assert np.array_equal(vectors(["a", "b"])[1], vectors(["b"])[0])
    assert abs(vectors(["a"])[0] @ vectors(["a"], "textual")[0]) < 0.5


def test_feature_checks(tmp_path, monkeypatch, checkpoints, capsys):
    dataset = write_shop(tmp_path / "shop")
    items = pd.read_csv(dataset["items"], dtype=str)
    for item in range(6):
        (tmp_path / f"shop/photos/{item}.png").write_bytes(picture(0))
    items.loc[10:11, "image"], items["description"] = "", "red"
    items.loc[:2, "description"] = ["mug " * 20, "lamp " * 20, "boot " * 20]
    items.to_csv(dataset["items"], index=False)
    project = Project(
        tmp_path / "p",
        dataset=dataset | {"missing": "impute"},
        extractor={"max_tokens": 12},
        extractors={name: {"checkpoint": checkpoints[name]} for name in ("resnet50", "sbert")},
    )
    for _ in ("encoded", "cached"):
        project.run_stages(monkeypatch, until="extract_textual")
        visual, textual = (
            project.json(f"data/features/{m}.json")["checks"] for m in ("visual", "textual")
        )
        assert visual == {"missing": 2, "constant": 0, "duplicated": 6, "placeholders": 6}
        assert textual == {"missing": 0, "constant": 0, "duplicated": 45, "truncated": 3}
    assert "3 of 48 items (6.2%) have a text that was cut" in capsys.readouterr().out
