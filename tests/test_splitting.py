import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import api
from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.preparing.filtering import core_mask
from pipeline.datasets.shop import Shop
from pipeline.messages.errors import UserError
from tests.prepared import Prepared

pairs = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 14)), min_size=40, unique=True)


def frame(rows):
    return pd.DataFrame(rows, columns=["user_id", "item_id"]).astype("str")


def test_the_protocols_vector():
    parts = api.split(frame(zip("BABCABBABADBABD", range(15), strict=True)), "paper")
    assert {name: part.index.tolist() for name, part in parts.items()} == {
        "train": [1, 5, 6, 7, 8, 9, 13],
        "validation": [2, 12, 14],
        "test": [0, 3, 4, 10, 11],
    }


@pytest.mark.parametrize("category", ["office", "digital_music", "baby"])
def test_reproduces_the_authors_files_row_for_row(shared, category):
    def read(name):
        path = shared / "amazon" / category / "authors_split" / f"{name}.tsv.gz"
        return pd.read_csv(
            path, sep="\t", names=["user_id", "item_id", "rating"], dtype={"item_id": str}
        )

    parts = api.split(read("reviews"), "paper")
    for ours, theirs in (("train", "train"), ("validation", "val"), ("test", "test")):
        assert parts[ours].to_numpy().tolist() == read(theirs).to_numpy().tolist()


@pytest.mark.parametrize("method", ["paper", "mmrec"])
@given(pairs)
def test_parts_are_a_partition_in_table_order(method, rows):
    parts = api.split(frame(rows), method).values()
    assert sorted(row for part in parts for row in part.index) == list(range(len(rows)))
    assert all(part.index.is_monotonic_increasing for part in parts)


def test_mmrec_split_has_mmrecs_counts_for_every_user(shared):
    theirs = pd.read_csv(shared / "amazon/baby/mmrec/baby.inter.gz", sep="\t", dtype=str)
    theirs.columns = ["user_id", "item_id", "label"]
    for label, part in enumerate(api.split(theirs, "mmrec").values()):
        expected = theirs[theirs["label"] == str(label)]
        assert part.groupby("user_id").size().equals(expected.groupby("user_id").size())


def test_given_split():
    rows = frame([(0, 0), (0, 1), (0, 2)])
    with pytest.raises(UserError, match="no split column"):
        api.split(rows, "given")
    with pytest.raises(UserError, match="no validation rows"):
        api.split(rows.assign(split=["train", "test", "test"]), "given")
    parts = api.split(rows.assign(split=["test", "train", "validation"]), "given")
    assert [part["item_id"].item() for part in parts.values()] == ["1", "2", "0"]


def january():
    """One row at the start of each of the first twenty days of 2024."""
    rows = frame((day % 3, day) for day in range(1, 21))
    return rows.assign(timestamp=1_704_067_200 + 86_400 * rows.index)


@pytest.mark.parametrize(
    ("dates", "sizes"),
    [
        ({"validation_from": "2024-01-06", "test_from": date(2024, 1, 11)}, [5, 5, 10]),
        ({"test_from": "2024-01-11"}, [8, 2, 10]),
        ({"validation_from": "2024-01-06"}, [5, 11, 4]),
        ({"test_from": "2024-01-11 00:00:01"}, [9, 2, 9]),
        ({"test_from": "2024-01-11T01:00+02:00"}, [8, 2, 10]),
        ({"test_from": pd.Timestamp("2024-01-20")}, [17, 2, 1]),
    ],
)
def test_a_date_takes_the_place_of_its_share(dates, sizes):
    parts = api.split(january()[::-1], "temporal", **dates).values()
    assert [len(part) for part in parts] == sizes
    assert pd.concat(part["timestamp"].sort_values() for part in parts).is_monotonic_increasing


def test_windows_divide_the_rows_after_the_date():
    test = api.split(january(), "temporal", test_from="2024-01-15", windows=3)
    assert test["test"]["window"].tolist() == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ({"test_from": "2024-02-01"}, "split.test_from is 2024-02-01, which leaves no rows"),
        ({"validation_from": "2024-01-01"}, "split.validation_from is 2024-01-01, which"),
        ({"validation_from": "2024-01-18"}, "no validation rows .* start at 2024-01-17"),
        ({"test_from": "2024-01-03"}, "validation_share takes all 2 rows before"),
    ],
)
def test_a_date_that_empties_a_part_gets_the_logs_span(dates, message):
    with pytest.raises(UserError, match=f"{message}.* runs from 2024-01-01 to 2024-01-20"):
        api.split(january(), "temporal", **dates)


@pytest.mark.parametrize(("start", "rows"), [("2024-01-11", 10), ("2024-03-01", 20)])
def test_a_fit_never_sees_the_rows_after_the_test_date(start, rows):
    for refit, held_out in ((True, 0), (False, 2)):
        split = {"method": "temporal", "test_from": start}
        events = api.fit(january(), "pop", split=split, refit=refit).events
        assert events["timestamp"].tolist() == january()["timestamp"][: rows - held_out].tolist()


@given(pairs, st.integers(2, 5))
def test_core_is_what_peeling_leaves(rows, k):
    left = list(rows)
    while weak := [r for r in left if min(sum(r[s] == x[s] for x in left) for s in (0, 1)) < k]:
        left.remove(weak[0])
    assert [row for row, kept in zip(rows, core_mask(frame(rows), k), strict=True) if kept] == left


def shop():
    rows = frame(
        [("a", 1), ("a", 1), ("a", 2), ("a", 3), ("a", 4), ("b", 1), ("b", 4), ("c", 1), ("c", 9)]
    )
    items = {
        "item_id": list("1234"),
        "title": list("wxyz"),
        "description": ["mug", "", "lamp", "low maintenance"],
        "image": ["1.png", "2.png", "", "4.png"],
    }
    return Shop(rows, pd.DataFrame(items))


def test_each_filter_says_what_it_removed():
    found = Prepared(shop(), min_interactions=2)
    assert [tuple(row.values()) for row in found.steps] == [
        ("repeated user-item pairs", 0, 0, 1),
        ("items not in the items table", 0, 1, 1),
        ("items without text", 0, 1, 1),
        ("items without image", 0, 1, 1),
        ("2-core", 1, 0, 1),
    ]
    assert found.items["text"].tolist() == ["mug", "low maintenance"]


def test_impute_keeps_every_item():
    found = Prepared(shop(), missing="impute", text_fields=["Title", "description"])
    assert found.items["text"].tolist() == ["w mug", "x", "y lamp", "z low maintenance", ""]


def test_the_papers_substring_filter_is_a_switch():
    assert Prepared(shop(), drop_nan_substrings=True).items.index.tolist() == ["1"]


def test_a_modality_that_no_item_has_drops_nothing():
    assert len(Prepared(Shop(shop().events, shop().products[["item_id"]])).items) == 5


def test_a_filter_that_leaves_nothing_names_itself_and_the_setting():
    with pytest.raises(UserError, match=r"'5-core' removed all.*min_interactions"):
        Prepared(shop(), min_interactions=5)


def test_zero_ratings_and_unknown_items_are_counted_and_a_threshold_is_optional():
    rows = frame([(0, 1), (0, 2), (0, 2), (1, 9)]).assign(rating=[0, 2, 5, None])
    rated = Shop(rows, shop().products)
    found = Prepared(rated, missing="impute")
    assert len(found.rows) == 3
    assert [re.search(r": (\d+)\.", note)[1] for note in found.notes] == ["1", "1"]
    assert [change["items"] for change in found.item_changes] == [4, -2, 1]
    assert Catalogue.of(found.rows).held_out(found.rows).nnz == 3
    found = Prepared(rated, missing="impute", min_rating=3)
    assert found.rows.index.tolist() == [2, 3]
    with pytest.raises(UserError, match="no ratings"):
        Prepared(shop(), min_rating=3)


@pytest.mark.parametrize("seed", range(10))
def test_temporal_and_cold_parts_never_overlap(seed):
    random = np.random.default_rng(seed)
    rows = frame(random.integers([10, 30], size=(90, 2))).drop_duplicates(ignore_index=True)
    rows["timestamp"] = random.integers(100, size=len(rows))
    for method, column in (("temporal", "timestamp"), ("cold_items", "item_id")):
        parts = api.split(rows, method).values()
        assert sorted(pd.concat(parts).index) == list(rows.index)
        assert sum(part[column].nunique() for part in parts) == rows[column].nunique()
        if method == "temporal":
            assert pd.concat(part[column].sort_values() for part in parts).is_monotonic_increasing
