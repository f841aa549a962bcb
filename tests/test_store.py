import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from more_itertools import chunked

from pipeline.messages.errors import UserError
from pipeline.store import pictures
from pipeline.store.cache import Cache, Entry
from pipeline.store.features import FeatureStore, write_features
from pipeline.store.files import atomic
from pipeline.store.tables import read_table, write_csv


@given(st.lists(st.text(), min_size=2, unique=True), st.integers(1, 9), st.integers(1, 4))
@pytest.mark.slow
def test_features_come_back_by_id(tmp_path, ids, width, chunk):
    vectors = np.random.default_rng(0).random((len(ids), width), np.float32)
    chunks = [([ids[i] for i in rows], vectors[rows]) for rows in chunked(range(len(ids)), chunk)]
    write_features(tmp_path / "f.parquet", chunks, {"extractor": "x"})
    store = FeatureStore(tmp_path / "f.parquet")
    assert np.array_equal(store.vectors(pd.Index(ids[:0:-1])), vectors[:0:-1])
    assert store.metadata == {"format": "features", "format_version": "1", "extractor": "x"}
    assert pq.read_schema(store.path).field("embedding").type == pa.list_(pa.float32(), width)


def test_an_item_without_features_is_named(tmp_path):
    write_features(tmp_path / "f.parquet", [(["a"], np.ones((1, 2), np.float32))], {})
    with pytest.raises(UserError, match="no features for 1 items, such as 'b'"):
        FeatureStore(tmp_path / "f.parquet").vectors(pd.Index(["a", "b"]))


def test_a_later_format_is_refused(tmp_path):
    pq.write_table(pa.table({"a": [1]}, metadata={"format_version": "2"}), tmp_path / "t.parquet")
    with pytest.raises(UserError, match="format version 2"):
        read_table(tmp_path / "t.parquet")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "f") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("f", "old")]


def test_a_damaged_cache_entry_counts_as_absent():
    with Cache("c") as cache:
        cache.put({"a": Entry(b"1", 2.0), "b": Entry(b"2")})
        with sqlite3.connect(cache.path) as database:
            database.execute("UPDATE entries SET value = x'00' WHERE key = 'b'")
        assert cache.get("abc") == {"a": Entry(b"1", 2.0)}


def test_pictures_are_packed_into_few_shards(tmp_path):
    given = [(str(number), bytes([number % 256])) for number in range(9000)]
    pictures.write_shards(tmp_path, given)
    assert list(pictures.read_shards(tmp_path)) == given
    assert len(list(tmp_path.iterdir())) == 2


def test_csv_text_never_becomes_a_formula(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"id": ["=1+1", "007"], "score": [-1.5, 2.0]}))
    assert (tmp_path / "t.csv").read_text() == '"id","score"\n"\'=1+1",-1.5\n"007",2.0\n'


def test_csv_ids_that_are_signed_numbers_stay_joinable(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"id": ["+15550100", "-7", "-7+A1", "+cmd|x"]}))
    found = pd.read_csv(tmp_path / "t.csv", dtype=str)["id"].tolist()
    assert found == ["+15550100", "-7", "'-7+A1", "'+cmd|x"]
