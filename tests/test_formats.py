"""Files that earlier releases wrote, from synthetic data. They are never written again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from pipeline import api
from pipeline.store.cache import Cache, Entry
from pipeline.store.features import FeatureStore
from pipeline.store.pictures import read_shards
from pipeline.store.tables import read_table

V1 = Path(__file__).parent / "formats" / "v1"


@pytest.mark.parametrize("name", ["random", "ease", "bprmf", "blend"])
def test_saved_models(name):
    found = api.load(V1 / f"{name}.safetensors").recommend(k=2)
    pd.testing.assert_frame_equal(found, read_table(V1 / f"{name}.parquet"), atol=1e-5)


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
