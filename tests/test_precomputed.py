import numpy as np
import pandas as pd
import pytest

from pipeline.extractors.precomputed import precomputed
from pipeline.messages.errors import UserError
from tests.projects import Project, write_shop

IDS = pd.Index(["007", "b", "c"])
MATRIX = np.arange(6.0).reshape(3, 2)


def read(path):
    chunks = precomputed(path, pd.Index(["c", "007"]), IDS)
    return {
        item: x.tolist() for ids, vectors in chunks for item, x in zip(ids, vectors, strict=True)
    }


def save(folder, form, rows, ids=IDS):
    if form == "matrix":
        np.save(path := folder / "x.npy", rows)
    elif form == "store":
        frame = pd.DataFrame({"item_id": ids, "embedding": list(rows)})
        frame[::-1].to_parquet(path := folder / "x.parquet")
    else:
        (path := folder / "x").mkdir()
        for item, vector in zip(ids, rows, strict=True):
            np.save(path / item, np.array(vector)[None])
    return path


@pytest.mark.parametrize("form", ["matrix", "store", "folder"])
def test_matched_by_id(tmp_path, form):
    assert read(save(tmp_path, form, MATRIX)) == {"007": [0, 1], "c": [4, 5]}


@pytest.mark.parametrize("form", ["matrix", "store", "folder"])
@pytest.mark.parametrize("value", [np.nan, 1e300])
def test_a_value_that_is_not_finite_names_its_item(tmp_path, form, value):
    with pytest.raises(UserError, match="item 'c' has a value that is not finite"):
        read(save(tmp_path, form, np.where(MATRIX == 5, value, MATRIX)))


@pytest.mark.parametrize(
    ("form", "rows", "ids", "message"),
    [
        ("matrix", MATRIX[:2], IDS, r"shape \(2, 2\).*each of 3 items"),
        ("matrix", np.array([{}, {}, {}]), IDS, "not an array of numbers"),
        ("store", MATRIX, ["c", "b", "c"], "item 'c' twice"),
        ("store", [[1.0], [1.0], [1.0, 2.0]], IDS, "one length"),
        ("folder", [[1.0], [1.0], [1.0, 2.0]], IDS, "007.npy has 1 values"),
    ],
)
def test_wrong_shapes(tmp_path, form, rows, ids, message):
    with pytest.raises(UserError, match=message):
        read(save(tmp_path, form, rows, ids))


def test_a_lacking_item_stops_the_run_or_is_imputed(tmp_path, monkeypatch):
    file = save(tmp_path, "store", MATRIX, ["001", "002", "other"])
    extractor = {"visual": "precomputed", "visual_file": str(file), "textual": "none"}
    project = Project(tmp_path / "p", dataset=write_shop(tmp_path / "shop"), extractor=extractor)
    with pytest.raises(UserError, match="for 2 items and lacks 46, such as '000'"):
        project.run_stages(monkeypatch)
    project.set(dataset={"missing": "impute"})
    project.run_stages(monkeypatch, until="extract_visual")
    vectors = project.table("data/features/visual.parquet").set_index("item_id")["embedding"]
    assert vectors["000"].tolist() == [1, 2]
