"""One rule says what an export removes, and nothing else is lost. All shops are synthetic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.store.cache import Cache, Entry
from tests.shops import Shop, agreement, lines, orders

LOG = orders(2000, users=100)
LAST_DAY = "2024-07-19 10:00:00"


def fitted(log=LOG, model="itemknn", **more):
    return api.fit(log, model, split={"method": "temporal"}, dataset={"keep_repeats": True}, **more)


def rows_of(model):
    rows = model.log.rows()[["user_id", "item_id", "timestamp"]]
    return sorted(rows.itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def model():
    return fitted()


@pytest.fixture
def shop(tmp_path, monkeypatch, model):
    made = Shop(tmp_path, monkeypatch, LOG)
    model.save("model.safetensors")
    return made


def eventful(random):
    """Orders of several pieces, with guests, returns, cancellations and products that come late."""
    log = orders(1500, users=60, seed=random.integers(100)).assign(Status="paid")
    log["Quantity"] = random.integers(1, 4, len(log))
    log.loc[random.random(len(log)) < 0.1, "Customer"] = "guest"
    log.loc[(log.index > 1100) & (random.random(len(log)) < 0.1), "SKU"] += "-new"
    back = log.sample(150, random_state=random).assign(Quantity=-random.integers(1, 4, 150))
    later = pd.to_datetime(back["Date"]) + pd.to_timedelta(random.integers(1, 20, 150), "D")
    back["Date"] = later.astype(str)
    return pd.concat([log, back[later < log["Date"].max()]]).sort_values("Date", ignore_index=True)


@pytest.mark.parametrize(("seed", "name"), [*enumerate(["itemknn", "blend", "bprmf", "buy_again"])])
@pytest.mark.slow
def test_random_partial_exports_give_the_lists_of_one_whole_export(seed, name):
    random = np.random.default_rng(seed)
    log = eventful(random)
    is_late = random.random(len(log)) < 0.03
    is_sent = (log.index < 1000) & ~is_late
    model = start = fitted(log[is_sent], name, training={"epochs": 2})
    while not is_sent.all():
        is_due = ~is_sent & (random.random(len(log)) < (0.4 if (~is_sent).sum() > 30 else 1))
        is_cancelled = is_sent & (log["Quantity"] > 0) & (random.random(len(log)) < 0.01)
        log.loc[is_cancelled, "Status"] = "cancelled"
        is_again = is_sent & (random.random(len(log)) < 0.2)
        export = log[is_due | is_cancelled | is_again].sample(frac=1, random_state=random)
        model = model.update(export, remove=True)
        is_sent |= is_due
    at_once = start.update(log)
    assert rows_of(model) == rows_of(at_once) == rows_of(fitted(log, "pop"))
    users = [*sorted(at_once.catalogue.users), "visitor"]
    ours, theirs = (x.recommend(users, 8, unknown="popular") for x in (model, at_once))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-4)


def test_a_late_order_removes_nothing(model):
    late = lines(["c1"], "p1", "2024-07-06 12:00:00")
    updated = model.update(pd.concat([late, LOG[LOG["Date"] >= "2024-07-12"]]))
    assert len(updated.log) == len(LOG) + 1


def test_a_whole_export_erases_its_first_and_its_last_customer():
    ends = lines(["first", "latest"], "p1", ["2023-12-31 10:00:00", LAST_DAY])
    assert rows_of(fitted(pd.concat([LOG, ends])).update(LOG)) == rows_of(fitted())


@pytest.mark.parametrize(
    ("held", "flags", "left"),
    [
        (1800, [], 1800),
        (1800, ["--add-only"], 2000),
        (1799, [], None),
        (1000, [], None),
        (1000, ["--yes"], 1000),
        (1000, ["--add-only"], 2000),
        (999, [], 2000),
        (999, ["--yes"], 2000),
    ],
)
def test_the_share_that_an_export_holds_decides(shop, model, held, flags, left):
    export = LOG.sample(held, random_state=0)
    shop.export(export)
    remove = {"--yes": True, "--add-only": False}.get("".join(flags))
    if left is None:
        with pytest.raises(api.UserError, match="cut off.*Nothing was changed"):
            shop.receval("update")
        with pytest.raises(api.UserError, match="cut off.*remove=True"):
            model.update(export)
    else:
        shop.receval("update", *flags)
        assert len(shop.model().log) == len(model.update(export, remove=remove).log) == left


@pytest.mark.parametrize("cut", [2, 3, 12, 26])
def test_a_file_that_ends_in_the_middle_of_a_line_is_refused(shop, cut):
    file = Path("orders.csv")
    text = file.read_text()
    file.write_text(text[:-cut])
    with pytest.raises(api.UserError, match="ends in the middle of row 2001"):
        shop.receval("update", "--yes")
    file.write_text(text[:-1])
    assert shop.receval("update").startswith("Added 0 rows")


@pytest.mark.parametrize(("column", "role"), [("Quantity", "quantity"), ("Status", "status")])
def test_a_column_that_is_gone_stops_the_update_until_it_is_named(shop, column, role):
    log = LOG.assign(Status="paid")
    log.loc[::10, "Quantity"] = "-1"
    log.loc[1::10, "Status"] = "pending"
    before = fitted(log)
    before.save("model.safetensors")
    shop.export(renamed := log.rename(columns={column: "Other"}))
    for attempt in (lambda: shop.receval("update"), lambda: before.update(renamed)):
        with pytest.raises(api.UserError, match=f"no column {column}.*{{{role}: my_column}}"):
            attempt()
    shop.set(dataset={"columns": {role: "Other"}})
    shop.receval("update")
    assert rows_of(shop.model()) == rows_of(before)


@pytest.mark.parametrize("is_converted", [False, True])
@pytest.mark.parametrize("rows", [1, 300, 2000])
def test_rows_that_come_again_with_a_time_zone_are_not_added_twice(rows, is_converted):
    log = LOG.assign(Customer=LOG["Customer"].mask(LOG.index % 4 == 0, "guest"))
    times = pd.to_datetime(log["Date"]).dt.tz_localize("UTC" if is_converted else "Asia/Kolkata")
    zoned = log.assign(Date=times.dt.tz_convert("Asia/Kolkata").astype(str))
    updated = fitted(log).update(zoned.tail(rows)).update(log.tail(rows))
    assert (len(updated.log), len(updated.log.guests)) == (1500, 500)


@pytest.mark.parametrize("rows", [200, 2000])
def test_an_id_that_changes_case_is_the_same_item(model, rows):
    updated = model.update(LOG.assign(SKU=LOG["SKU"].str.upper()).tail(rows))
    changed = set(LOG["SKU"].tail(rows))
    lists = updated.recommend(k=120)
    assert len(updated.log) == len(LOG) and not changed & set(lists["item_id"])
    assert lists["item_id"].str.lower().equals(model.recommend(k=120)["item_id"])


@pytest.mark.parametrize("name", ["itemknn", "bprmf", "trending", "blend"])
def test_a_new_product_without_content_is_listed_once_it_has_rows(name, tmp_path):
    fans = [f"c{n}" for n in range(0, 90, 6)]
    model = fitted(model=name, training={"epochs": 20})
    model.update(lines([*fans, "late"], "brand-new", LAST_DAY)).save(tmp_path / "m")
    lists = api.load(tmp_path / "m").recommend(["c90", "c91", "late"], 121)
    ranks = lists[lists["item_id"] == "brand-new"].set_index("user_id")["rank"]
    assert ranks["c90"] <= 25 and "late" in ranks
    assert ranks["c90"] == 1 if name == "trending" else ranks["c90"] < ranks["c91"]


def test_a_cancelled_guests_order_goes():
    guests = lines(["guest"] * 300, "p60", "2024-07-17")
    log = pd.concat([LOG, guests]).assign(Status="paid")
    model = fitted(log, "trending")
    assert model.recommend("c1", 1)["item_id"].item() == "p60"
    cancelled = log.assign(Status=np.where(log["Customer"] == "guest", "cancelled", "paid"))
    for export in (cancelled, cancelled.tail(300)):
        assert agreement(model.update(export), fitted(model="trending")) == 1


def test_a_nights_export_may_hold_only_a_return(model):
    last = LOG.tail(1)
    updated = model.update(last.assign(Quantity="-1", Date=LAST_DAY))
    assert rows_of(updated) == rows_of(updated.update(last)) == rows_of(fitted(LOG[:-1]))


def test_an_excluded_item_goes_at_the_next_update(shop, model):
    first = model.recommend("c1", 1)["item_id"].item()
    shop.set(dataset={"exclude_items": [first]})
    shop.export(LOG.tail(20))
    shop.receval("update")
    assert first not in set(shop.model().recommend(k=120)["item_id"])


def test_an_update_keeps_the_files_mode_and_its_link(shop):
    link = Path("model.safetensors")
    target = link.rename("served.safetensors")
    link.symlink_to(target)
    target.chmod(0o640)
    shop.export(lines(["late"], "p1", LAST_DAY))
    shop.receval("update")
    assert "late" in shop.model(target).catalogue.users
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("start", [0, 4096])
def test_a_damaged_cache_is_made_anew(start):
    with Cache("sample") as cache:
        cache.put({str(n): Entry(b"x" * 500) for n in range(100)})
    content = cache.path.read_bytes()
    cache.path.write_bytes(content[:start] + b"\xff" * (len(content) - start))
    with Cache("sample") as cache:
        assert not cache.get(["1"])
        cache.put({"1": Entry(b"new")})
        assert cache.get(["1"]) == {"1": Entry(b"new")}
