"""Other programs' layouts. Each folder of `layouts` is synthetic, and has its right values."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from pipeline import api
from pipeline.datasets.accounts import counts
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading.frames import read_frames, read_items
from pipeline.datasets.shop import successes
from pipeline.datasets.sources import local
from pipeline.messages.errors import UserError
from tests.prepared import Prepared
from tests.test_exports import shop
from tests.test_reading import grid, warnings

LAYOUTS = Path(__file__).parent / "layouts"
PARTS = {"train": "a,1\nb,2\n", "valid": "a,2\n", "test": "b,1\n"}


def load(path, **settings):
    return local.load(SourceOptions(name="local", interactions=str(path), **settings))


@pytest.mark.parametrize("layout", sorted(x.name for x in LAYOUTS.iterdir()))
def test_a_layout_gives_its_right_values(layout, monkeypatch):
    monkeypatch.chdir(LAYOUTS / layout)
    expected = json.loads(Path("expect.json").read_text())
    keys = {x[8:]: value for x, value in expected["params"].items() if x.startswith("dataset.")}
    least = keys.pop("min_rating", None)
    rows = successes(Prepared(load(keys.pop("interactions"), **keys), min_rating=least).rows)
    assert counts("", rows) == {"step": "", **{x: expected[x] for x in ("users", "items", "rows")}}
    assert ("timestamp" in rows) == expected["has_times"]


def test_only_a_sessions_target_is_held_out():
    rows = load(LAYOUTS / "recbole-sessions/s").events
    assert rows["split"].value_counts().to_dict() == {"train": 114, "validation": 3, "test": 3}


@pytest.mark.parametrize("name", ["{}.csv", "Gift_Cards.{}.csv", "ratings_{}.txt", "{}_data.tsv"])
def test_a_split_in_several_files_is_kept(tmp_path, name):
    for part, rows in PARTS.items():
        (tmp_path / name.format(part)).write_text(f"user_id,item_id\n{rows}")
    assert load(tmp_path).events["split"].tolist() == ["train", "train", "validation", "test"]


def test_a_line_may_hold_a_user_and_all_its_items(tmp_path):
    (tmp_path / "train.txt").write_text("5 1 2 3\n6 2\n")
    (tmp_path / "test.txt").write_text("5 4\n6 3 4\n")
    rows = load(tmp_path).events
    assert " ".join(rows["user_id"] + rows["item_id"]) == "51 52 53 62 54 63 64"


@pytest.mark.parametrize("cell", [" ".join, "|".join, json.dumps, str, list])
def test_a_cell_may_list_items(cell):
    baskets = [[f"p{(user + n) % 5}" for n in range(1 + user % 3)] for user in range(9)]
    log = pd.DataFrame({"user": list("abcdefghi"), "items": [*map(cell, baskets)]})
    assert read_frames(log).events["item_id"].tolist() == [x for y in baskets for x in y]


def test_an_id_may_hold_a_space():
    log = pd.DataFrame({"user": list("abcd"), "sku": ["A1 S2", "A1 S3", "A2 S2", "A2 S3"]})
    assert read_frames(log).events["item_id"].equals(log["sku"].rename("item_id"))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"count": 2, "orders": x}])
def test_a_json_array_of_nested_records(tmp_path, wrap):
    orders = [{"customer": {"id": n}, "lines": [{"sku": "x"}, {"sku": f"y{n}"}]} for n in (1, 2)]
    (file := tmp_path / "orders.json").write_text(json.dumps(wrap(orders), indent=1))
    assert load(file).events.to_numpy().tolist() == [
        ["1", "x"],
        ["1", "y1"],
        ["2", "x"],
        ["2", "y2"],
    ]


def test_returned_loans_are_a_question_with_two_answers(tmp_path):
    loans = grid("member_id,book_id,status", "m{u},b{i},RETURNED").replace("b0,RETURNED", "b0,OUT")
    with pytest.raises(UserError, match=r"20 of 24 rows were returned.*{status: \[\]}"):
        shop(tmp_path, loans)
    assert len(shop(tmp_path, loans, columns={"status": []}).rows) == 24
    assert len(shop(tmp_path, loans, columns={"status": "status"}).rows) == 4


def test_every_column_is_accounted_for_and_doubtful_ones_get_a_question():
    log = pd.DataFrame({"user": range(24), "item": 1, "town": "Ely"})
    log = log.assign(ok=log["user"] % 2, wert=[5, 4, 5, 1] * 6)
    notes = read_frames(log).account.notes
    assert "interactions: not used: town, ok, wert." in notes
    assert re.findall(r"set dataset.columns to ({.*?})", warnings(notes)) == [
        '{response: "ok"}',
        '{rating: "wert"}',
    ]
    settled = read_frames(log, options=SourceOptions(columns={"response": "ok", "rating": []}))
    assert len(settled.events) == 12 and "is not used" not in warnings(settled.account.notes)


def test_unix_times_need_no_name_but_order_numbers_are_none():
    log = pd.DataFrame({"user": range(24), "item": range(24), "aika": range(24)})
    assert "timestamp" in read_frames(log.assign(aika=1_700_000_000 + 9000 * log["aika"])).events
    assert "timestamp" not in read_frames(log.assign(aika=1_000_000_001 + log["aika"])).events


def test_guests_are_not_said_to_be_removed(tmp_path):
    found = shop(tmp_path, "user,item\na,1\nb,2\n,1\n,2\n")
    assert not warnings(found.notes) and "never scored: rows without a user" in found.printed


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("[]", ""),
        ("['Mild.' 'By hand.']", "Mild.\x1fBy hand."),
        ('["Mild.", "It\'s small."]', "Mild.\x1fIt's small."),
        ("[REC] is a film", "[REC] is a film"),
        ("['tis the season]", "['tis the season]"),
    ],
)
def test_a_printed_list_is_its_entries(cell, text):
    items = read_items(pd.DataFrame({"item_id": ["a", "b"], "description": [cell, "Soap"]}))
    assert items["description"].tolist() == [text, "Soap"]


def test_a_printed_empty_list_is_no_text():
    items = pd.DataFrame({"parent_asin": list("abc"), "title": ["Rose soap", "Rose oil", "Soap"]})
    vectors = api.encode(
        items.assign(description=["['Mild soap.']", "[]", "[]"]), "textual", "tfidf"
    )
    assert vectors.abs().sum(axis=1).all()


def test_amazons_editions():
    script = "var aPageStart = (new Date()).getTime();"
    old = {"asin": ["a", "b"], "title": [script, "Mug"], "description": [[], ["Red."]]}
    items = read_items(pd.DataFrame(old).assign(feature=[["Light", "Round"], ["Unused"]]))
    assert items[["title", "description"]].to_numpy().tolist() == [
        ["", "Light\x1fRound"],
        ["Mug", "Red."],
    ]
    pictures = [{"large": f"http://shop.example/{x}", "variant": x} for x in ("PT01", "MAIN")]
    items = read_items(pd.DataFrame({"parent_asin": ["a"], "images": [pictures]}))
    assert items["image"].tolist() == ["http://shop.example/MAIN"]


def test_magentos_default_view_comes_first_and_its_pictures_lie_beside_it(tmp_path):
    products = "sku,store_view_code,name,base_image\nA,de,Tasse,\nA,,Mug,/m/b/x.jpg\n"
    items = shop(tmp_path, "user,sku\na,A\n", products).items
    assert items[["title", "image"]].to_numpy().tolist() == [["Mug", str(tmp_path / "m/b/x.jpg")]]


def test_in_mmrecs_folder_row_n_is_item_n(tmp_path):
    (tmp_path / "a.inter").write_text("userID\titemID\tx_label\n0\t0\t0\n0\t1\t0\n1\t2\t2\n")
    (titles := tmp_path / "titles.csv").write_text("item_id,title\n2,Mug\n0,Jar\n1,Tray\n")
    assert load(tmp_path, items=str(titles)).item_order().tolist() == ["0", "1", "2"]


def test_the_manuals_format_is_one_file(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs/extending.md").read_text()
    (code,) = re.findall(r"(?s)```python\n(# custom_formats/.*?)```", manual)
    orders = "Kassa,Kort,Vara,Läge\n1,a,x,klar\n1,b,y,makulerad\n1,b,x,klar\n"
    with pytest.raises(UserError, match="no column for"):
        shop(tmp_path, orders)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "custom_formats").mkdir()
    (tmp_path / "custom_formats/till.py").write_text(code)
    assert shop(tmp_path, orders).pairs == {("a", "x"), ("b", "x")}
