"""Files that earlier releases wrote, from synthetic data. They are never written again."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.project import paths
from pipeline.project.commands.refit import refit
from pipeline.project.commands.use import open_model
from pipeline.project.results import read_summary
from pipeline.project.scaffold import git
from pipeline.project.upgrading import upgrade
from pipeline.store.cache import Cache, Entry
from pipeline.store.features import FeatureStore
from pipeline.store.pictures import read_shards
from pipeline.store.tables import read_table
from tests.formats import make
from tests.projects import Project

V1 = Path(__file__).parent / "formats" / "v1"


@pytest.mark.parametrize("name", ["random", "ease", "bprmf", "blend"])
def test_saved_models(name):
    found = api.load(V1 / f"{name}.safetensors").recommend(k=2)
    pd.testing.assert_frame_equal(found, read_table(V1 / f"{name}.parquet"), atol=1e-5)


SAMPLES = sorted([*V1.glob("a9bc022/*.safetensors"), *V1.parent.glob("v[23]/*.safetensors")])


def lists_like(model, expected):
    found = model.recommend(expected["user_id"].unique(), 4, unknown="popular")
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


@pytest.mark.parametrize("file", SAMPLES, ids=lambda x: f"{x.parent.name}-{x.stem}")
def test_later_models_keep_their_lists_through_an_update_and_a_new_file(file, tmp_path):
    model = api.load(file)
    expected = pd.read_parquet(file.with_suffix(".parquet"))
    lists_like(model, expected)
    rows, items = make.shop()
    model.update(rows, items[items["item_id"].isin(model.shelf.ids)]).save(tmp_path / "m")
    updated = api.load(tmp_path / "m")
    # A stranger's list is counted anew from the dated rows.
    lists_like(updated, expected[expected["user_id"] != "stranger"])
    assert updated.log["timestamp"].notna().all()
    assert len(updated.recommend("u1", where={"colour": "red"}))


@pytest.mark.parametrize("file", SAMPLES, ids=lambda x: f"{x.parent.name}-{x.stem}")
def test_a_days_export_only_adds_to_them(file):
    model = api.load(file)
    day = pd.DataFrame({"user_id": "new", "item_id": ["i00", "i03"], "timestamp": 1_700_540_000})
    updated = model.update(day)
    assert len(updated.events) == len(model.events) + 2
    assert set(updated.recommend("u1", 3)["item_id"]) == set(model.recommend("u1", 3)["item_id"])


def test_new_items_stay_on_the_scale_of_the_known_where_a_customer_has_all_the_best():
    model = api.load(V1.parent / "v3" / "blend.safetensors")
    later = pd.DataFrame({"user_id": "new", "item_id": ["i00", "i03"], "timestamp": 1_800_000_000})
    assert model.update(later).recommend(k=18)["score"].abs().max() < 100


@pytest.mark.parametrize("name", ["random", "ease", "bprmf", "blend"])
def test_a_first_release_model_survives_an_update(name, tmp_path):
    model = api.load(V1 / f"{name}.safetensors")
    rows = model.events.rows().filter(["user_id", "item_id"])
    model.update(rows.assign(timestamp=range(len(rows)))).save(tmp_path / "m")
    assert api.load(tmp_path / "m").recommend(k=2).equals(model.recommend(k=2))


def test_features_and_pictures():
    assert FeatureStore(V1 / "features.parquet").vectors(pd.Index(["b", "007"])).tolist() == [
        [3, 4],
        [1, 2],
    ]
    assert list(read_shards(V1)) == [("007", b"bytes")]


def test_cache(own_cache):
    (own_cache / "v1").mkdir(parents=True)
    shutil.copy(V1 / "sample.sqlite", own_cache / "v1")
    with Cache("sample") as cache:
        assert cache.get(["key"]) == {"key": Entry(b"value", 1.5)}


@pytest.fixture
def old_project(tmp_path, own_cache):
    """A finished project on a synthetic shop, with tiny random encoders and the docs' smooth.py."""
    with tarfile.open(V1 / "project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert list(own_cache.glob("v1/features/*"))
    git(tmp_path / "project", "init")
    project = Project(tmp_path / "project")
    project.vectors = lambda: np.hstack(
        [np.stack(project.table(paths.features(m))["embedding"]) for m in ("visual", "textual")]
    )
    return project


@pytest.mark.slow
def test_a_project_runs_after_its_upgrade_and_keeps_its_cache(old_project, monkeypatch, capsys):
    metrics, vectors = old_project.json("metrics.json"), old_project.vectors()
    monkeypatch.chdir(old_project.folder)
    listed = old_project.table("data/runs/smooth/recommendations.parquet").query("user_id == 'u1'")
    assert open_model("smooth").recommend("u1")["item_id"].tolist() == listed["item_id"].tolist()
    upgrade(old_project.folder)
    assert refit(Path("model.safetensors"), "smooth").history.nnz == 600
    assert "smooth" in read_summary().as_text()
    old_project.set(seeds=1, tuning={"quick": False}, training={"outlast_popularity": False})
    old_project.repro(monkeypatch)
    assert capsys.readouterr().out.count("encoded 0 new inputs") == 2
    assert np.array_equal(old_project.vectors(), vectors)
    for name, found in old_project.json("metrics.json").items():
        # Training rounds differently on another processor.
        assert found == pytest.approx(metrics[name], abs=2 if name == "smooth" else 1e-4)


@pytest.mark.slow
def test_todays_code_gives_the_cached_vectors(old_project, monkeypatch, own_cache):
    """If they are meant to differ, change the cache's version in extractors/extraction.py."""
    shutil.rmtree(own_cache)
    vectors = old_project.vectors()
    upgrade(old_project.folder)
    old_project.run_stages(monkeypatch, until="extract_textual")
    np.testing.assert_allclose(old_project.vectors(), vectors, atol=1e-4)
