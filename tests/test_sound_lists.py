"""Lists that a shop would be ashamed of. All shops are synthetic."""

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from tests.shops import agreement, lines, listed_pairs, orders

LOG = orders(3000, users=150)
PRODUCTS = pd.DataFrame({"SKU": [f"p{n}" for n in range(120)], "Name": "thing"})


@pytest.fixture(scope="module")
def blend():
    return api.fit(LOG, "blend")


@pytest.mark.parametrize("year", ["2204", "2025"])
def test_a_mistyped_year_moves_no_clock(blend, year):
    typo = LOG.copy()
    typo.loc[len(LOG) - 1, "Date"] = f"{year}-07-18 10:00:00"
    with pytest.warns(UserWarning, match=f"1 rows are dated long after.*{year}-07-18"):
        wrong = blend.update(typo)
    assert agreement(blend, wrong) > 0.95
    assert agreement(blend, wrong.update(LOG)) == 1


@pytest.mark.parametrize(
    ("changes", "days_left"),
    [
        ({1: 2, 2: -2}, []),
        ({1: 2, 2: -1}, [1]),
        ({1: 2, 2: -1, 3: -1}, []),
        ({1: 1, 2: 1, 3: -1}, [1]),
        ({1: 1, 2: 3, 3: -4}, []),
        ({1: -1, 2: 1}, [2]),
        ({1: 1, 2: -5, 3: 1}, [3]),
    ],
)
def test_a_return_undoes_its_purchase_by_quantity(changes, days_left):
    dates = [f"2024-03-0{day}" for day in changes]
    log = pd.concat(
        [LOG[:600], lines("kim", "p1", [f"{x} 00:00:00" for x in dates], changes.values())]
    )
    rows = pd.concat(api.split(log, "temporal", keep_repeats=True).values())
    own = pd.to_datetime(rows.loc[rows["user_id"] == "kim", "timestamp"], unit="s")
    assert sorted(own.dt.day) == days_left


def test_a_kind_of_event_can_be_a_return():
    own = lines("kim", ["p1", "p2", "p1"], [f"2024-07-0{n} 10:00:00" for n in (1, 2, 3)])
    log = pd.concat([LOG.assign(event="buy"), own.assign(event=["buy", "buy", "refund"])])
    rows = api.fit(log.drop(columns="Quantity"), "pop").log.rows()
    assert rows.loc[rows["user_id"] == "kim", "item_id"].tolist() == ["p2"]


def test_returned_products_are_not_recommended_to_who_returned_them():
    users = [f"c{n}" for n in range(100)]
    items = [f"p{(n + 1) % 6 + 6 * (n % 20)}" for n in range(100)]
    once = lines(users, items, "2024-07-16 10:00:00")
    back = once.assign(Quantity="-1", Date="2024-07-17 10:00:00")
    model = api.fit(pd.concat([LOG, once, back]), "blend")
    assert len(set(zip(users, items, strict=True)) & listed_pairs(model, 10)) <= 5


@pytest.mark.parametrize(
    ("sku", "title", "is_fee"),
    [
        ("POST", "POSTAGE", True),
        ("DOT", "DOTCOM POSTAGE", True),
        ("C2", "CARRIAGE", True),
        ("99999", "Shipping costs", True),
        ("99999", "Versandkosten", True),
        ("99999", "Special Delivery", False),
        ("99999", "Delivery", False),
        ("99999", "The Shipping News", False),
        ("PADS", "PADS TO MATCH ALL CUSHIONS", False),
    ],
)
def test_postage_is_left_out_only_where_that_is_sure(sku, title, is_fee, caplog):
    log = LOG.assign(SKU=LOG["SKU"].str[1:].str.pad(5, fillchar="7").mask(LOG.index % 6 == 0, sku))
    log["Description"] = ("a fine thing called " + log["SKU"]).mask(log["SKU"] == sku, title)
    caplog.set_level("INFO", "pipeline")
    assert (sku not in api.fit(log, "pop").catalogue.items) == is_fee
    assert (f"postage or fees: {title!r}" in caplog.text) == is_fee
    assert sku in api.fit(log, "pop", dataset={"keep_fees": True}).catalogue.items


@pytest.mark.parametrize(
    ("column", "shown", "hidden"),
    [
        ("Status", "active", "unlisted"),
        ("Visibility in catalog", "visible", "hidden"),
        ("product_online", "1", "2"),
        ("visibility", "Catalog, Search", "Not Visible Individually"),
    ],
)
def test_hidden_products_are_not_on_sale(column, shown, hidden):
    items = PRODUCTS.assign(**{column: np.where(PRODUCTS.index < 5, hidden, shown)})
    model = api.fit(LOG, "pop", items=items)
    assert set(model.recommend("c1", 120)["item_id"]) == set(PRODUCTS["SKU"][5:])
    with pytest.raises(api.UserError, match=f"no column {column}"):
        model.update(LOG, items.rename(columns={column: "Other"}))


@pytest.mark.parametrize("user", ["visitor", "c1"])
def test_one_account_does_not_make_the_best_sellers(user):
    rare = LOG["SKU"].tail(1000).value_counts().index[-10:]
    times = pd.Timestamp("2024-07-18") + pd.to_timedelta(np.arange(1000), "min")
    model = api.fit(LOG, "trending").update(lines("bot", np.resize(rare, 1000), times.astype(str)))
    assert model.recommend(user, 10, unknown="popular")["item_id"].isin(rare).sum() <= 2


def test_a_cap_counts_each_tag():
    second = ["Crime", "War", "Drama", "Noir", "Epic"]
    genres = [f"Action|{second[n % 5]}" if n % 2 else f"Home > Kind{n}" for n in range(120)]
    model = api.fit(LOG, "itemknn", items=PRODUCTS.assign(genres=genres))
    listed = model.recommend("c1", 8, most_per={"genres": 1})["item_id"]
    assert len(listed) == 8 and sum("Action" in genres[int(x[1:])] for x in listed) == 1


def test_a_cart_moves_an_embedding_models_list_and_the_customer_stays():
    model = api.fit(LOG, "lightgcn", training={"epochs": 10})
    own, with_cart = (model.recommend("c1", 120, cart=x) for x in (None, ["p2"]))
    assert len(set(own["item_id"][:12]) & set(with_cart["item_id"][:12])) >= 8

    def of_carts_taste(lists):
        return lists.loc[lists["item_id"].str[1:].astype(int) % 6 == 2, "rank"].mean()

    assert of_carts_taste(with_cart) < of_carts_taste(own) - 10
