"""Kinds of event, columns that are known by their content, and products, in further layouts."""

import io
import json

import pandas as pd
import pytest

from pipeline import api
from pipeline.datasets.accounts import from_read_to_left, up_to_catalogue
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading.frames import read_frames, read_interactions
from pipeline.datasets.repeats import is_repeat
from pipeline.datasets.sources import local
from pipeline.messages.errors import UserError
from pipeline.saved.reading import read_tables, remembered, source_options
from tests.prepared import Prepared
from tests.projects import Project
from tests.test_exports import shop
from tests.test_logs import LOGS, load

TITLES = ["Enamel mug", "Linen towel", "Oak tray", "Glass jar", "Wool throw", "Tin kettle"]


def events(*kinds, column="event"):
    rows = [("a", f"p{n}", kind, 1_700_000_000 + n) for n, kind in enumerate(kinds)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", column, "timestamp"])


def grid(header, line):
    """24 lines, in which each of 6 customers `u` takes 4 of 6 items `i`."""
    places = [{"n": n, "u": n // 4, "i": (n // 4 + n % 4) % 6, "day": n + 1} for n in range(24)]
    return "\n".join([header, *(line.format(**x, title=TITLES[x["i"]]) for x in places)])


def warnings(notes):
    return "\n".join(note for note in notes if note.startswith("Warning:"))


@pytest.mark.parametrize(
    ("column", "goal", "context", "others"),
    [
        ("EVENT_TYPE", "Purchase", "AddToCart", ["RemoveFromCart", "refund", "impression"]),
        ("Aktion", "Kauf", "Ansicht", ["Retoure", "aus Warenkorb entfernt"]),
        ("x", "achat", "ajout_panier", ["retrait_panier"]),
        ("tipo", "compra", "vista", ["devolución"]),
        ("what", "Order Completed", "Product Viewed", ["dislike", "not_interested"]),
    ],
)
def test_kinds_are_found_and_judged(column, goal, context, others):
    read = read_frames(events(goal, context, *others, column=column))
    found = read.customers[["event", "is_goal"]].to_numpy().tolist()
    assert found == [[goal.lower(), True], [context.lower(), False]]
    assert sum(step["rows"] for step in read.account.removed) == len(others)
    assert f"{goal.lower()!r} (1) is a success" in read.account.notes[0]


def test_a_kind_that_is_not_understood_asks_and_each_remedy_works():
    table = events("osto", "osto", "katselu", "katselu")
    with pytest.raises(UserError, match="row 2: event .*not understood.*'osto'.*dataset.goal"):
        read_frames(table)
    read = read_frames(table, options=SourceOptions(goal="Osto"))
    assert len(read.customers) == 2 and "dataset.context" in warnings(read.account.notes)
    both = read_interactions(table, "log", SourceOptions(goal="osto", context="katselu"))
    assert both["is_goal"].tolist() == [True, True, False, False]
    assert read_interactions(both, "test").equals(both)
    plain = read_interactions(table, "log", SourceOptions(columns={"event": []}))
    assert len(plain) == 4 and "event" not in plain


def test_a_log_without_purchases_asks_for_its_goal():
    with pytest.raises(UserError, match="no kind of event in event means a purchase.*dataset.goal"):
        read_frames(events("view", "like"))
    with pytest.raises(UserError, match="No row counts as a success"):
        Prepared(read_frames(events("view"), options=SourceOptions(goal="lkie")))


def test_impressions_that_were_not_clicked_are_removed(tmp_path):
    found = shop(tmp_path, "user,item,clicked\na,1,1\na,2,0\nb,2,1\n")
    assert found.removed == {"impressions that were not clicked": 1}


def test_a_purchase_is_no_repeat_of_its_view():
    kinds = ["view", "view", "view", "cart", "buy", "buy"]
    table = events(*kinds).assign(item_id="p", timestamp=[1, 1, 2, 2, 2, 3])
    rows = read_interactions(table, "log")
    assert is_repeat(rows).tolist() == [False, True, False, False, False, True]
    assert is_repeat(rows, at_one_moment=True).tolist() == [False, True, *[False] * 4]


def test_guests_are_rows_without_a_user_and_the_accounts_add_up(tmp_path, monkeypatch):
    lines = grid(
        "Invoice,Customer,SKU,Description,Qty,Date", "{u},c{u},p{i},{title},1,2024-03-{day}"
    )
    extra = ["7,,p1,damaged,1", "7,,p9,Rare thing,1", "8,,p2,Oak tray,-1", "9,c1,POST,Postage,1"]
    (file := tmp_path / "sales.csv").write_text(
        "\n".join([lines, *(f"{x},2024-03-30" for x in extra)])
    )
    dataset = {"name": "local", "interactions": str(file)}
    notes = Prepared(local.load(SourceOptions(**dataset))).notes
    assert "postage or fees: 'Postage'" in "".join(notes)
    read = local.load(SourceOptions(**dataset, exclude_items="POST"))
    found = Prepared(read)
    assert read.is_one_table and found.items["title"].tolist() == [*TITLES, "Rare thing"]
    guests = read.standing[read.standing["user_id"].isna()]
    assert guests[["item_id", "order_id"]].to_numpy().tolist() == [["p1", "7"], ["p9", "7"]]
    assert from_read_to_left(found.steps, {"users": 6, "items": 6, "rows": 24})[0]["rows"] == 28
    assert up_to_catalogue(found.item_changes)[-1]["items"] == 7

    extractor = {"visual": "none", "textual": "tfidf"}
    dataset |= {"exclude_items": ["POST"], "min_interactions": 0}
    project = Project(tmp_path / "p", dataset=dataset, extractor=extractor, models=["pop"])
    project.run_stages(monkeypatch, until="split")
    assert len(project.table("data/prepared/interactions.parquet")) == 24
    assert project.table("data/split/items.parquet")["item_id"].tolist() == [*found.items.index]


def test_a_later_export_is_read_as_the_first_was(tmp_path):
    header = "day,event,user_id,user_pseudo_id,item_id"
    first = grid(header, "{day}/03/2024,buy,,v{u},p{i}").replace(",,v0", ",m,v0")
    (file := tmp_path / "log.csv").write_text(first)
    source = SourceOptions(name="local", interactions=str(file))
    reading = json.loads(json.dumps(remembered(source, local.load(source).account)))
    file.write_text(f"{header}\n01/04/2024,view,m,v0,p1\n")
    expected = [["v0", "p1", pd.Timestamp("2024-04-01").timestamp(), "view", False]]
    assert local.load(source_options(reading, source)).customers.to_numpy().tolist() == expected
    assert (
        read_tables(reading, pd.read_csv(file), None, 24).customers.to_numpy().tolist() == expected
    )
    file.write_text("customer,sku\nc,p1\n")
    with pytest.raises(UserError, match="no column user_pseudo_id, which the model read as"):
        local.load(source_options(reading, source))


def test_a_foreign_shop_is_read_by_its_content(tmp_path):
    orders = grid("Asiakas;Tuote;Päivä;Syntynyt", "A10{u};T-{i};{day}.03.2024;01.01.198{u}")
    text = "Käsintehty ja kestävä tuote, joka sopii jokaiseen kotiin ja mökille"
    products = [f"T-{n};{title};{text} {n}.;kuvat/{n}.jpg" for n, title in enumerate(TITLES)]
    found = shop(tmp_path, orders, "\n".join(["Koodi;Nimi;Kuvaus;Kuva", *products]))
    assert len(found.pairs) == 24 and "Asiakas was taken" in warnings(found.notes)
    assert found.rows["timestamp"].iloc[1] == pd.Timestamp("2024-03-02").timestamp()
    assert (
        found.items["title"].tolist() == TITLES and found.items["text"].str.startswith(text).all()
    )
    assert found.items["image"].str.endswith(".jpg").all()


def test_two_dates_that_fit_ask_and_the_other_is_then_listed(tmp_path):
    orders = grid("user,item,alpha,beta", "c{u},p{i},2024-03-{day},2024-05-{day}")
    with pytest.raises(UserError, match="both alpha.*beta.*could be timestamp"):
        shop(tmp_path, orders)
    options = SourceOptions(columns={"timestamp": "alpha"})
    (line,) = read_frames(pd.read_csv(tmp_path / "orders.csv"), options=options).account.unused
    assert line.endswith('dataset.columns: {timestamp: "beta"}')


def test_a_good_name_loses_to_better_content(tmp_path):
    orders = grid("order_id,customer_id,customer_unique_id,sku", "o{n},x{n},c{u},p{i}")
    assert shop(tmp_path, orders).rows["user_id"].nunique() == 6
    numbered = "\n".join(f"o{n // 3},c{n // 3},{n % 3 + 1},p{n % 5}" for n in range(24))
    found = shop(tmp_path, f"order_id,user_id,item_id,article\n{numbered}")
    assert found.rows["item_id"].nunique() == 5
    with pytest.raises(UserError, match="item_id only counts each order's lines"):
        shop(tmp_path, f"order_id,user_id,item_id,x\n{numbered}")


def test_ids_that_join_two_columns_go_by_name_or_ask(tmp_path):
    products = "SKU,ID,Name\n1,2,Mug\n2,1,Jar\n"
    assert shop(tmp_path, "user,Product ID\na,1\n", products).items["title"].tolist() == ["Jar"]
    with pytest.raises(UserError, match="could join SKU or ID.*dataset.items_columns"):
        shop(tmp_path, "user,item\na,1\n", products)


@pytest.mark.parametrize("cells", [("01/02/24", "02/03/24"), ("1.2.2024 9:30", "2.3.2024")])
def test_the_advised_date_format_works(cells):
    table = events("buy", "buy").assign(timestamp=cells)
    with pytest.raises(UserError, match="day or the month") as error:
        read_frames(table)
    advised = str(error.value).split("date_format to '")[1].split("'")[0]
    times = read_interactions(table, "log", SourceOptions(date_format=advised))["timestamp"]
    assert times[1] == pd.Timestamp("2024-03-02").timestamp()


def test_a_short_year_may_come_first():
    table = events("buy", "buy").assign(timestamp=["24-03-01", "24-03-29"])
    with pytest.raises(UserError, match="could start with the year.*'%y-%m-%d'"):
        read_frames(table)


def test_the_last_day_of_9999_is_no_time():
    read = read_frames(events("buy", "buy").assign(timestamp=["2024-03-01", "9999-12-31"]))
    assert read.customers["timestamp"].isna().tolist() == [False, True]
    assert "9999-12-31" in warnings(read.account.notes)


def test_a_large_loss_warns_with_its_remedy(tmp_path):
    found = shop(
        tmp_path, "user,item,Bestellstatus\na,1,Abgeschlossen\nb,2,Storniert\nc,1,Entwurf\n"
    )
    assert found.removed == {"returns and cancelled orders": 1, "unpaid and draft orders": 1}
    assert "dataset.keep_returns" in warnings(found.notes)


def test_a_translated_export_joins_its_variants(tmp_path):
    products = """ID,Typ,Artikelnummer,Name,Kurzbeschreibung,Beschreibung,Übergeordnetes Produkt
11,variable,tasse,Tasse,Eine Tasse,,
12,variation,tasse-s,Tasse - S,,,tasse
13,simple,glas,Glas,,Ein Glas_x000D_\\naus Glas,
"""
    found = shop(tmp_path, "Kunde,Artikelnummer\na,tasse-s\nb,glas\n", products)
    assert found.pairs == {("a", "tasse"), ("b", "glas")}
    assert found.items["text"].tolist() == ["Ein Glas\naus Glas", "Eine Tasse"]


def test_an_option_may_hold_a_dash(tmp_path):
    orders = "Name,Email,Lineitem name,Lineitem sku\n#1,a@mail.example,Tray - oak - 2 - 3 cm,\n"
    products = "Handle,Title,Variant SKU\ntray,Tray,\noak,Tray - oak,\n"
    assert shop(tmp_path, orders, products).pairs == {("a@mail.example", "oak")}


def test_an_orders_lines_in_numbered_columns(tmp_path):
    orders = """order_id,status,customer_id,shipping_items,line_item_1,line_item_2
1,completed,7,name:Flat|x:1,name:Oak tray|product_id:11|sku:|quantity:1,name:Felt|product_id:12|sku:
2,pending,8,,name:Oak tray|product_id:11|sku:|quantity:1,
"""
    products = (LOGS / "woo-order-cell/products.csv").read_text()
    for table in (None, products):
        found = shop(tmp_path, orders, table)
        assert found.pairs == {("7", "11"), ("7", "12")}
        assert found.removed == {"unpaid and draft orders": 1}


def test_the_titles_of_reviews_are_not_the_items(tmp_path):
    read = read_frames(pd.read_csv(io.StringIO(grid("user,item,title", "c{u},p{i},Loved it {n}"))))
    assert read.products.empty and not read.is_one_table


def test_a_wide_table_gives_its_titles_to_the_catalogue():
    file = str(LOGS / "one-wide-table/sales.csv")
    for items in (None, file):
        found, _ = local.load_catalogue(SourceOptions(name="local", interactions=file, items=items))
        assert (
            found.equals(load(LOGS / "one-wide-table").products) and found["title"][0] == "Oak tray"
        )


@pytest.mark.slow
def test_online_retail(shared):
    file = shared / "shops" / "online-retail.csv.xz"
    read = local.load(SourceOptions(name="local", interactions=str(file)))
    assert (len(read.customers), read.standing["user_id"].isna().sum()) == (396_281, 132_581)
    assert {"POST", "DOT", "C2", "BANK CHARGES", "M"} < set(read.account.barred_items)
    assert read.products.set_index("item_id")["title"]["PADS"] == "PADS TO MATCH ALL CUSHIONS"


def test_variants_join_their_product_in_a_wide_table_too(tmp_path):
    orders = "user,sku,item_group_id,Product name\na,m-s,m,Mug S\nb,m-l,m,Mug L\nb,j,,Jar\n"
    found = shop(tmp_path, orders)
    assert found.pairs == {("a", "m"), ("b", "m"), ("b", "j")}
    assert found.items["title"].tolist() == ["Jar", "Mug L"]


def test_the_parts_of_a_split_read_back_the_same():
    lines = "{n},c{u},p{i},osto,17000000{day:02}\n,c{u},p{i},katselu,17000000{n:02}"
    table = pd.read_csv(io.StringIO(grid("order_id,user,item,event,timestamp", lines)))
    dataset = {"goal": "osto", "context": "katselu", "min_interactions": 0}
    for part in api.split(table, "leave_one_out", dataset=dataset).values():
        assert read_interactions(part, "test").equals(part.reset_index(drop=True))
