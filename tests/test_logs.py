"""Each folder of `logs` holds a synthetic log in a real tool's layout, with its right values."""

import csv
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pipeline.datasets.accounts import counts
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.shop import successes
from pipeline.datasets.sources import local
from tests.prepared import Prepared

LOGS = Path(__file__).parent / "logs"
MARCH = pd.Timestamp("2024-03-01").timestamp(), pd.Timestamp("2024-04-01").timestamp()
ISO = r"^(\d{4})-(\d\d)-(\d\d)"
WAYS = {
    "as it is": {},
    "semicolons": {"separator": ";"},
    "tabs": {"separator": "\t"},
    "capitals": {"name": str.upper},
    "small letters": {"name": str.lower},
    "day first": {"cell": lambda x: re.sub(ISO, r"\3.\2.\1", x)},
    "month first, short year": {
        "cell": lambda x: re.sub(r"^20(\d\d)-(\d\d)-(\d\d)", r"\2/\3/\1", x)
    },
    "month's name": {"cell": lambda x: re.sub(ISO, r"\3 Mar \1", x)},
}


def resave(file, separator=",", name=str, cell=str):
    with file.open(newline="") as text:
        header, *rows = csv.reader(text, delimiter="\t" if file.suffix == ".tsv" else ",")
    with file.open("w", newline="") as text:
        writer = csv.writer(text, delimiter=separator)
        writer.writerows([map(name, header), *(map(cell, row) for row in rows)])


def load(folder, **settings):
    params = json.loads((folder / "expect.json").read_text())["params"]
    files = {x: params.get(f"dataset.{x}") for x in ("interactions", "items")}
    files = {key: str(folder / name) for key, name in files.items() if name}
    return local.load(SourceOptions(name="local", **files | settings))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("log", sorted(x.name for x in LOGS.iterdir()))
def test_a_log_gives_its_right_values(tmp_path, log, way):
    folder = shutil.copytree(LOGS / log, tmp_path / log)
    for file in folder.glob("*.?sv"):
        resave(file, **WAYS[way])
    expected = json.loads((folder / "expect.json").read_text())
    found = Prepared(load(folder))
    rows = successes(found.rows)
    items = found.items
    assert counts("", rows) == {"step": "", **{x: expected[x] for x in ("users", "items", "rows")}}
    assert ("timestamp" in rows) == expected["has_times"]
    if expected["has_times"]:
        assert rows["timestamp"].between(*MARCH).all()
    if expected["params"]["extractor.textual"] != "none":
        assert items["title"].str.fullmatch(r"[A-Z][a-z]+ [a-z]+").all()
        assert (items["text"] != "").all() and not items["text"].str.contains(
            "\\", regex=False
        ).any()
    if log in ("merchant-feed", "configurable-products"):
        assert items["image"].str.endswith(".jpg").all()
