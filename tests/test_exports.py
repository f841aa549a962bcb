"""Shops' exports. Each folder of `cases` holds one synthetic shop, saved in an awkward way."""

import csv
import io
import re
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pipeline import api
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.sources import local
from pipeline.messages.errors import UserError
from tests.prepared import Prepared

CASES = Path(__file__).parent / "cases"
PAIRS = {(f"c{user + 1}", f"p{(user + n) % 6 + 1}") for user in range(6) for n in range(4)}
TITLES = ["Enamel mug", "Linen towel", "Oak tray", "Glass jar", "Wool throw", "Tin kettle"]
FIRST_DAY = pd.Timestamp("2024-12-20", tz="UTC").timestamp()
MESSAGES = {
    "sheet-per-year": r"sheets '.+', '.+' could each be meant.*dataset.sheet",
    "mapping-typo": "no column Artcle",
    "rounded-ids": r"row 2: item_id '7.01235E\+12' has been rounded",
}
LEFT_OUT = {
    "guests": {"guests (Guest, NULL)": 12},
    "blank-guests": {"rows without a user": 2},
    "returns": {"returns and cancelled orders": 2},
    "newest-first": {"repeated user-item pairs": 3},
    "totals-row": {"totals": 1},
}


def read(folder, **settings):
    orders = next(iter([*folder.glob("orders.*"), *folder.glob("shop.*")]))
    items = next(map(str, [*folder.glob("products.*"), *folder.glob("shop.*")]), None)
    source = SourceOptions(name="local", interactions=str(orders), items=items, **settings)
    return Prepared(local.load(source))


def resaved(text, separator):
    csv.writer(out := io.StringIO(), delimiter=separator).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


WAYS = {
    "as it is": lambda text, kind: text,
    "semicolons": lambda text, kind: resaved(text, ";") if kind == ".csv" else text,
    "tabs": lambda text, kind: resaved(text, "\t") if kind == ".csv" else text,
    "capitals": lambda text, kind: (
        re.sub(r"^.*", lambda x: x[0].upper(), text) if kind != ".jsonl" else text
    ),
    "CRLF": lambda text, kind: text.replace("\n", "\r\n"),
    "CR": lambda text, kind: text.replace("\n", "\r"),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", sorted(x.name for x in CASES.iterdir()))
def test_a_case_gives_its_right_value_or_its_message(tmp_path, case, way):
    folder = shutil.copytree(CASES / case, tmp_path / case)
    for file in folder.iterdir():
        if file.suffix != ".xlsx":
            file.write_bytes(WAYS[way](file.read_text(), file.suffix).encode())
    if case in MESSAGES:
        with pytest.raises(UserError, match=MESSAGES[case]):
            read(folder, **{"columns": {"item_id": "Artcle"}} if case == "mapping-typo" else {})
        return
    found = read(folder)
    assert found.removed == LEFT_OUT.get(case, {})
    if case == "shopify":
        number = {title: f"p{n}" for n, title in enumerate(TITLES, 1)}
        found.rows["item_id"] = found.rows["item_id"].map(found.items["title"]).map(number)
        found.rows["user_id"] = found.rows["user_id"].str.removesuffix("@mail.example")
        assert found.items["text"]["oak-tray"] == "A oak tray."
    assert found.pairs == PAIRS and len(found.rows) == 24
    if case in ("one-workbook", "half-emoji", "woocommerce", "open-quote"):
        expected = [TITLES[0], '"Best linen towel', *TITLES[2:]] if "quote" in case else TITLES
        assert found.items["title"].tolist() == expected and all(
            map(str.encode, found.items["text"])
        )
    if case in ("shopify", "woocommerce"):
        assert found.items["image"].str.fullmatch(r"https://shop.example/[\w-]+-1.jpg").all()
    first = {"date-and-time": 9.5, "compact-dates": 0, "shopify": 8.5}.get(case)
    assert first is None or found.rows["timestamp"].iloc[0] == FIRST_DAY + 3600 * first
    assert case != "newest-first" or found.rows["timestamp"].max() < 1736843400


def shop(folder, orders, products=None, **settings):
    (folder / "orders.csv").write_text(orders)
    if products:
        (folder / "products.csv").write_text(products)
    return read(folder, **settings)


def test_sheets_can_be_named_and_joined():
    folder = CASES / "sheet-per-year"
    names = openpyxl.load_workbook(folder / "orders.xlsx").sheetnames
    assert read(folder, sheet=names).pairs == PAIRS > read(folder, sheet=names[1]).pairs
    with pytest.raises(UserError, match="no sheet 1999"):
        read(folder, sheet=1999)


def test_two_columns_that_could_be_meant_need_a_setting_unless_they_agree(tmp_path):
    orders = "User ID,Customer ID,Product ID,SKU\nt1,a,1,x\nt1,b,2,y\n"
    with pytest.raises(UserError, match=r"both User ID \('t1'\) and Customer ID.*dataset.columns"):
        shop(tmp_path, orders)
    chosen = {"columns": {"user_id": "Customer ID"}}
    assert shop(tmp_path, orders, **chosen).pairs == {("a", "1"), ("b", "2")}
    found = shop(tmp_path, orders, "SKU,Name\nx,Mug\ny,Jar\n", **chosen)
    assert found.pairs == {("a", "x"), ("b", "y")}


def test_each_table_has_its_own_settings_and_they_beat_a_files_name(tmp_path):
    (tmp_path / "u.data").write_bytes("Who;What\nZoë;1\n".encode("utf-16"))
    (tmp_path / "u.item").write_bytes("Café|1\n".encode("cp850"))
    files = {"interactions": str(tmp_path / "u.data"), "items": str(tmp_path / "u.item")}
    own = {"items_encoding": "cp850", "items_header": ["a", "b"]}
    columns = {"columns": {"user_id": "Who", "item_id": "What"}}
    columns["items_columns"] = {"item_id": "b", "title": "a"}
    found = local.load(SourceOptions(name="local", encoding="utf-16", **files, **own, **columns))
    assert found.events.to_numpy().tolist() == [["Zoë", "1"]]
    assert found.products.to_numpy().tolist() == [["1", "Café"]]


@pytest.mark.parametrize(
    ("orders", "expected"),
    [
        ("user,item\na,1\nuser,item\nb,2\n", {"repeated header rows": 1}),
        ("user,item,n\na,1,1\nb,2,1\n,Grand total,2\n", {"totals": 1}),
        ("user,item\na,1\nb,2\nExported today\n", {"rows without an item": 1}),
        ("user,item\na,1.0\nb,2\n0,1\n(blank),2\n", {"guests ((blank), 0)": 2}),
        (
            "Order ID,user,item,Status\n7,a,1,paid\n8,c,1,Cancelled\n8,,2,\n9,b,2,paid\n",
            {"returns and cancelled orders": 2},
        ),
        ("order,user,item\n1,a,1\n1,b,2\n1,,3\n", {"rows without a user": 1}),
        ("Order No,user,item\n7,a,1\n8,,1\n,,2\n9,b,2\n", {"rows without a user": 2}),
    ],
)
def test_rows_that_are_no_purchases_are_counted(tmp_path, orders, expected):
    found = shop(tmp_path, orders)
    assert (found.pairs, found.removed) == ({("a", "1"), ("b", "2")}, expected)


def test_0_is_a_user_in_renumbered_data_and_a_guest_among_customer_numbers(tmp_path):
    def users(first, own_rows, **settings):
        rows = [f"{first + n},{n}" for n in range(9)] + [f"0,{n}" for n in range(own_rows)]
        return set(shop(tmp_path, "\n".join(["user,item", *rows]), **settings).rows["user_id"])

    assert "0" in users(1, 2) and "0" not in users(5001, 2)
    with pytest.raises(UserError, match="user 0 has 9 rows.*dataset.guests"):
        users(1, 9)
    assert "0" in users(1, 9, guests=[]) and "0" not in users(1, 9, guests=[0])


def test_a_quote_cannot_swallow_rows(tmp_path):
    products = 'sku,title\n1,"Best mug\n2,Jar\n3,Tray 12"\n'
    with pytest.raises(UserError, match="row 2: a quotation mark opens, and swallows 2 rows"):
        shop(tmp_path, "user,item\na,1\n", products)
    titles = shop(tmp_path, "user,item\na,1\na,2\na,3\n", products.replace(",", "\t")).items[
        "title"
    ]
    assert titles.tolist() == ['"Best mug', "Jar", 'Tray 12"']


@pytest.mark.parametrize(
    ("columns", "cells", "seconds"),
    [
        ("Date,Time", "20/12/2024,9:30 PM", 21.5 * 3600),
        ("Time,Order Date", "0930,20241220", 9.5 * 3600),
        ("Date,Time", "45646,0.5", 12 * 3600),
        ("Date,Time", "2024-12-20 00:00:00,09:30:00.25", 9.5 * 3600 + 0.25),
        ("Date", "45646.5", 12 * 3600),
        ("Date", "20241220093000", 9.5 * 3600),
        ("Timestamp", f"{FIRST_DAY:.0f}125", 0.125),
        ("Timestamp", "2024-12-20T00:00:00.000001Z", 1e-6),
    ],
)
def test_time_keeps_its_parts_and_its_precision(tmp_path, columns, cells, seconds):
    found = shop(tmp_path, f"user,item,{columns}\na,1,{cells}\n").rows["timestamp"].item()
    assert found - FIRST_DAY == pytest.approx(seconds, abs=3e-7)


def test_the_same_repeat_stays_however_the_file_is_sorted(tmp_path):
    rows = ["a,1,2,9", "a,1,3,7", "a,1,5,7", "a,1,4,8"]
    for order in (rows, rows[::-1]):
        kept = shop(tmp_path, "\n".join(["user,item,rating,timestamp", *order])).rows
        assert kept.to_numpy().tolist() == [["a", "1", 5, 7]]


def test_woocommerces_variations_stand_under_their_product(tmp_path):
    products = """ID,Type,SKU,Name,Parent,Images
12,variation,mug-s,Mug - S,mug,small.jpg
11,variable,mug,Mug,,"a.jpg, b.jpg"
13,variable,,Jar,,c.jpg
14,variation,jar-l,Jar - L,id:13,
"""
    found = shop(tmp_path, "Customer ID,SKU\na,mug-s\nb,jar-l\nb,mug\n", products)
    assert found.pairs == {("a", "mug"), ("b", "id:13"), ("b", "mug")}
    assert found.items["title"].tolist() == ["Jar", "Mug"]
    assert [Path(x).name for x in found.items["image"]] == ["c.jpg", "a.jpg"]
    by_number = shop(tmp_path, "Customer ID,Product ID\na,12\nb,13\n", products)
    assert by_number.pairs == {("a", "11"), ("b", "13")}


def test_shopifys_later_lines_and_lines_without_a_sku(tmp_path):
    orders = """Name,Email,Financial Status,Cancelled at,Lineitem name,Lineitem sku
#1,a@mail.example,paid,,Enamel mug - S,p1-S
#1,,,,Oak tray - L,
#2,b@mail.example,pending,2024-12-21 09:00:00 +0100,Enamel mug - S,p1-S
#2,,,,Oak tray - S,p3-S
"""
    found = shop(tmp_path, orders, (CASES / "shopify/products.csv").read_text())
    assert found.pairs == {("a@mail.example", "enamel-mug"), ("a@mail.example", "oak-tray")}


@pytest.mark.parametrize(
    ("user", "item", "warning"),
    [
        ("n", "n % 6", "no user id ever repeats"),
        ("n % 6", "n", "no item id ever repeats"),
        ("n % 2", "n % 7", "own 100% of the rows"),
        ("n % 6", "n % 7", None),
    ],
)
def test_ids_that_cannot_be_what_they_were_taken_for_are_called_out(tmp_path, user, item, warning):
    rows = pd.DataFrame({"n": range(1, 25)}).eval(f"user = {user}\nitem = {item}")
    warnings = [x for x in shop(tmp_path, rows.to_csv(index=False)).notes if "Warning" in x]
    assert [warning in x for x in warnings] == [True] * bool(warning)


def test_two_tables_that_share_no_item_are_called_out(tmp_path):
    with pytest.raises(UserError, match="share no item.*'007'.*'7'"):
        shop(tmp_path, "user,item\na,007\n", "sku,title\n7,Mug\n")


def test_an_id_is_the_same_as_text_integer_or_whole_float(tmp_path):
    big = 7_012_345_678_900
    rows = pd.DataFrame([(u, big + (u + n) % 9) for u in range(9) for n in range(4)])
    rows.columns, vectors = ["user", "item"], pd.DataFrame(np.eye(9), np.arange(9.0) + big)
    model = api.fit(rows.astype(float), "content_knn", textual=vectors)
    for form in (int, float, str, np.float64, lambda x: f"{x}.0"):
        assert model.recommend(form(3)).equals(model.recommend("3"))
        assert model.recommend_for_items([form(big)])["item_id"].str.isdecimal().all()
    rows.astype(float).to_parquet(tmp_path / "orders.parquet")
    assert read(tmp_path).pairs == {(str(u), str(i)) for u, i in rows.to_numpy()}
    with pytest.raises(UserError, match="has been rounded"):
        api.fit(rows.astype("float32"), "pop")


def test_evaluate_says_what_it_could_not_score_and_refuses_fitted_rows():
    rows = pd.DataFrame(sorted(PAIRS), columns=["user_id", "item_id"])
    model = api.fit(rows, "pop")
    with pytest.raises(UserError, match="fitted on 2 of the 2 test rows"):
        api.evaluate(model, rows[:2])
    test = pd.DataFrame({"user_id": ["c1", "new", "new"], "item_id": ["p5", "p1", "p2"]})
    with pytest.warns(UserWarning, match="1 of 2 test users, with 2 of 3 rows"):
        assert api.evaluate(model, test, ["hr@20"]) == {"hr@20": 100}
