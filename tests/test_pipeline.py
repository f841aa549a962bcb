"""Whole runs, with the stages called in this process."""

import ir_measures
import pandas as pd
import pytest

from pipeline.datasets.sources import demo
from tests.projects import Project, serve_amazon, write_shop

pytestmark = pytest.mark.slow


@pytest.fixture
def tiny(checkpoints):
    extractors = {name: {"checkpoint": checkpoints[name]} for name in ("resnet50", "sbert")}
    return {"extractors": extractors, "training": {"epochs": 4}}


def pairs(frame):
    return set(zip(frame["user_id"], frame["item_id"], strict=True))


def test_the_same_seed_gives_the_same_bytes(tmp_path, monkeypatch, tiny):
    dataset, results = write_shop(tmp_path / "shop"), []
    for number, seed in enumerate([0, 0, 1]):
        monkeypatch.setenv("RECEVAL_CACHE", str(tmp_path / f"cache{number}"))
        project = Project(tmp_path / str(number), dataset=dataset, seed=seed, **tiny)
        project.run_stages(monkeypatch)
        results.append((project.folder / "metrics.json").read_bytes())
    assert results[0] == results[1] != results[2]


@pytest.mark.parametrize("mask_validation", [True, False])
def test_the_stored_lists_give_the_stored_metrics(tmp_path, monkeypatch, tiny, mask_validation):
    project = Project(tmp_path / "p", dataset=write_shop(tmp_path / "shop"), **tiny)
    project.set(evaluation={"mask_validation": mask_validation})
    project.run_stages(monkeypatch)
    train, validation, test = (
        project.table(f"data/split/{part}.parquet") for part in ("train", "validation", "test")
    )
    names = {"user_id": "query_id", "item_id": "doc_id"}
    qrels = test.rename(columns=names).assign(relevance=1)
    measures = {
        "recall@20": ir_measures.R,
        "ndcg@20": ir_measures.nDCG,
        "hr@20": ir_measures.Success,
    }
    for model, metrics in project.json("metrics.json").items():
        lists = project.table(f"data/runs/{model}/recommendations.parquet")
        assert list(lists) == ["user_id", "item_id", "rank", "score"]
        assert len(lists) == 20 * train["user_id"].nunique()
        assert not pairs(lists) & pairs(train)
        assert bool(pairs(lists) & pairs(validation)) != mask_validation
        run = lists.rename(columns=names).assign(score=-1.0 * lists["rank"])
        outside = {k: 100 * (m @ 20).calc_aggregate(qrels, run) for k, m in measures.items()}
        assert metrics == pytest.approx(outside, abs=1e-5)
    costs = project.json("costs.json")
    assert costs["extractors"]["visual"]["seconds"] > 0
    assert set(costs["models"]["freedom"]) == {"seconds", "seconds_per_epoch", "peak_mb"}


def test_several_seeds_give_their_mean(tmp_path, monkeypatch):
    none = {"visual": "none", "textual": "none"}
    project = Project(tmp_path / "p", dataset=write_shop(tmp_path / "shop"), extractor=none)
    results = []
    for seed, seeds in ((3, 1), (4, 1), (3, 2)):
        project.set(models=["bprmf"], training={"epochs": 2}, seed=seed, seeds=seeds)
        project.run_stages(monkeypatch)
        results.append(project.json("metrics.json")["bprmf"]["ndcg@20"])
    assert results[0] != results[1]
    assert results[2] == pytest.approx((results[0] + results[1]) / 2, abs=1e-4)


@pytest.mark.parametrize(("missing", "items"), [("drop", 44), ("impute", 48)])
def test_amazon_from_a_server_that_misbehaves(tmp_path, monkeypatch, server, tiny, missing, items):
    serve_amazon(server, tmp_path)
    server.faults |= {"/reviews_Baby_5.json.gz": ["cut", 429], "/meta_Baby.json.gz": ["stall"]}
    lasting = {"/0.jpg": 404, "/1.jpg": "html", "/2.jpg": 410, "/3.jpg": 404}
    server.faults |= {path: [fault] * 9 for path, fault in lasting.items()}
    server.faults |= {"/4.jpg": [429], "/5.jpg": ["stall"], "/6.jpg": ["cut"]}
    project = Project(
        tmp_path / "p",
        dataset={"name": "baby", "source": server.url, "missing": missing, "min_interactions": 2},
        download={"timeout_seconds": 0.5, "retries": 2, "allow_private_addresses": True},
        **tiny,
    )
    project.run_stages(monkeypatch)
    failures = pd.read_csv(project.folder / "data/images/failures.csv", dtype=str)
    assert failures["item_id"].tolist() == ["000", "001", "002", "003"]
    assert len(project.table("data/split/items.parquet")) == items
    assert len(project.table("data/features/visual.parquet")) == items
    assert len(project.json("metrics.json")) == 7


def test_the_demo_is_repeatable_and_labelled_synthetic(tmp_path, monkeypatch, capsys):
    first, second = (demo.generate(tmp_path / name) for name in "ab")
    assert first.events.equals(second.events)
    assert (tmp_path / "a/007.png").read_bytes() == (tmp_path / "b/007.png").read_bytes()
    none = {"visual": "none", "textual": "none"}
    project = Project(tmp_path / "p", extractor=none, models=["pop", "itemknn"])
    project.run_stages(monkeypatch)
    assert "demo (synthetic data)" in capsys.readouterr().out
    assert "synthetic" in (project.folder / "report/index.html").read_text()
    metrics = project.json("metrics.json")
    assert metrics["itemknn"]["ndcg@20"] > 2 * metrics["pop"]["ndcg@20"]
