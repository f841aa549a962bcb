"""What was read, less each step, is what the models see: on the terminal and in the report."""

import re

import pandas as pd
import pytest

from pipeline.cli import check as preview
from pipeline.datasets.accounts import up_to_catalogue
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.sources import local
from tests.checkpoints import picture
from tests.prepared import Prepared
from tests.projects import Project
from tests.shops import orders
from tests.test_exports import CASES, MESSAGES, read, shop

COUNTED = ["users", "items", "rows"]


def write_200_products(folder):
    """Nobody bought 195 to 199, 0 and 1 have no photo, and the files of 2, 3 and 4 are missing."""
    folder.mkdir()
    for item in range(5, 200):
        (folder / f"{item}.png").write_bytes(picture(item))
    products = {
        "SKU": [f"p{item}" for item in range(200)],
        "Name": [f"Thing {item} of kind{item % 4}" for item in range(200)],
        "Photo": ["", "", *(f"{item}.png" for item in range(2, 200))],
    }
    pd.DataFrame(products).to_csv(folder / "products.csv", index=False)
    # 78 users take 15 items each, so that each of 195 items has 6 rows.
    rows = [
        (f"u{user}", f"p{(user * 5 + n * 13) % 195}", 1) for user in range(78) for n in range(15)
    ]
    rows += [("", "p7", 1), ("u1", "", 1), ("NULL", "n/a", 1), ("u2", "p9", -1)]
    pd.DataFrame(rows, columns=["Customer", "SKU", "Qty"]).to_csv(
        folder / "orders.csv", index=False
    )
    files = {"interactions": str(folder / "orders.csv"), "items": str(folder / "products.csv")}
    return {"name": "local", **files}


def printed(output, first, last):
    """The lines of the output's last table from `first` to `last`, as lists of numbers."""
    start = [*re.finditer(rf"(?m)^{first}  ", output)][-1].start()
    lines = re.match(rf"(?s).*?\n{last}  [^\n]*", output[start:])[0].splitlines()
    return [[int(x.replace(",", "")) for x in re.split(r"  +", line)[1:]] for line in lines]


@pytest.mark.parametrize(
    ("settings", "changes", "items", "rows"),
    [
        ({}, [200, -5, -2, -3, 190], 190, 1140),
        ({"keep_untaken": True}, [200, -5, -2, -3, 5, 195], 190, 1140),
        ({"missing": "impute"}, [200, -5, 195], 195, 1170),
        ({"missing": "impute", "keep_untaken": True}, [200, -5, 5, 200], 195, 1170),
    ],
)
@pytest.mark.slow
def test_200_products(tmp_path, monkeypatch, capsys, settings, changes, items, rows):
    project = Project(
        tmp_path / "p",
        dataset=write_200_products(tmp_path / "shop") | settings | {"text_fields": ["Name"]},
        protocol="default",
        extractor={"visual": "none", "textual": "tfidf"},
        models=["pop"],
    )
    monkeypatch.chdir(project.folder)
    preview()
    checked = capsys.readouterr().out
    project.run_stages(monkeypatch)
    ran = capsys.readouterr().out

    filters = pd.read_csv("report/tables/filters.csv")
    first, *steps, last = filters[COUNTED].to_numpy()
    assert filters["step"].iloc[[0, -1]].tolist() == ["read", "left"]
    assert first.tolist() == [78, 195, 1174]
    assert last.tolist() == [78, items, rows] == (first - sum(steps)).tolist()
    assert pd.read_csv("report/tables/catalogue.csv")["items"].tolist() == changes
    assert len(project.table("data/split/items.parquet")) == changes[-1]
    shown = filters.loc[filters["rows"] > 0, COUNTED]
    assert printed(checked, "read", "left") == shown.to_numpy().tolist()
    assert printed(checked, "read from the items table", "catalogue") == [[x] for x in changes]
    assert printed(ran, "read", "left")[0] == first.tolist()
    assert ("Removed 18 rows, 0 users and 3 items" in ran) == ("missing" not in settings)
    columns = pd.read_csv("report/tables/columns.csv").set_index("role")
    assert columns.loc[["quantity", "textual"], "column"].tolist() == ["Qty", "Name"]


@pytest.mark.slow
def test_the_parts_add_up_in_a_log_with_views(tmp_path, monkeypatch):
    rows = orders(rows=600, users=30).assign(event=["view", "view", "purchase"] * 200)
    rows.to_csv(tmp_path / "log.csv", index=False)
    project = Project(
        tmp_path / "p",
        dataset={"name": "local", "interactions": str(tmp_path / "log.csv")},
        protocol="auto",
        split={"method": "temporal"},
        models=["pop"],
    )
    project.run_stages(monkeypatch)
    whole, *parts = pd.read_csv("report/tables/split.csv")["rows"]
    assert len(parts) == 4
    assert sum(parts) == whole


def test_every_way_out_of_the_items_table_is_counted(tmp_path):
    products = ["a,a.png", "a,a.png", ",x.png", "b,b.png", "c,c.png", "d,", "e,e.png", "f,f.png"]
    (tmp_path / "products.csv").write_text("\n".join(["sku,image", *products]))
    (tmp_path / "orders.csv").write_text("user,sku\nu,a\nu,b\nu,z\nguest,c\nguest,y\n")
    files = {"interactions": str(tmp_path / "orders.csv"), "items": str(tmp_path / "products.csv")}
    found = Prepared(local.load(SourceOptions(name="local", **files)), keep_untaken=True)
    assert found.items.index.tolist() == ["a", "b", "c", "e", "f"]
    assert [tuple(line.values()) for line in up_to_catalogue(found.item_changes)] == [
        ("read from the items table", 8),
        ("rows that name no item", -1),
        ("variants and repeated rows", -1),
        ("items that nobody has taken", -3),
        ("items that only the interactions name", 2),
        ("guests (guest)", -2),
        ("items not in the items table", -1),
        ("items that only guests bought", 1),
        ("untaken items, kept by dataset.keep_untaken", 2),
        ("catalogue", 5),
    ]


@pytest.mark.parametrize("case", sorted({x.name for x in CASES.iterdir()} - set(MESSAGES)))
def test_each_export_has_six_customers_and_six_products_from_the_first_line(case):
    found = read(CASES / case)
    users, count, _ = printed(found.printed, "read", "left")[0]
    assert (users, count) == (7 if case == "guests" else 6, 6)
    changes = up_to_catalogue(found.item_changes)
    assert not changes or changes[-1]["items"] == len(found.items)


def test_blank_cells_placeholders_headers_and_totals_are_no_ids(tmp_path):
    orders = "user,item\na,1\nb,2\n,1\nnull,2\na,\nb,N/A\nuser,item\nTotal,9\n"
    assert printed(shop(tmp_path, orders).printed, "read", "left")[0] == [2, 2, 8]


def test_the_parts_of_a_given_split_count_an_id_once(tmp_path):
    (tmp_path / "train.tsv").write_text("a\t1\nguest\t2\nguest\t3\n")
    (tmp_path / "val.tsv").write_text("b\t1\n")
    (tmp_path / "test.tsv").write_text("a\t2\nguest\t1\nguest\t3\n")
    found = local.load(SourceOptions(name="local", interactions=str(tmp_path)))
    assert found.account.removed == [{"step": "guests (guest)", "users": 1, "items": 1, "rows": 4}]


@pytest.mark.parametrize("keep_returns", [False, True])
def test_every_column_that_is_used_is_listed(tmp_path, keep_returns):
    file = tmp_path / "orders.csv"
    file.write_text("Order No,user,item,Qty,Status,Returned,Note\n7,a,1,1,paid,no,Thanks\n")
    options = SourceOptions(name="local", interactions=str(file), keep_returns=keep_returns)
    expected = {"user": "user_id", "item": "item_id", "Order No": "order_id"}
    if not keep_returns:
        expected |= {"Qty": "quantity", "Status": "status", "Returned": "cancelled"}
    roles = local.load(options).account.roles
    assert {role["column"]: role["role"] for role in roles} == expected
    assert all(role["use"] for role in roles)
