"""Customers stay out of every place where they do not belong. All shops are synthetic."""

from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from pipeline import api
from pipeline.project.commands import use
from pipeline.serving.server import application
from tests.shops import Shop, orders

OLDER = Path(__file__).parent / "formats" / "v2" / "privacy"


def with_buyers(log):
    number = log["Customer"].str[1:]
    return log.assign(
        **{
            "Customer": "kd" + number + "x",
            "Billing Name": "Zed Person" + number + "x",
            "Email": "zed" + number + "x@mail.example",
            "Street": "Long Lane " + number + "x",
        }
    )


def one_off_goods(random):
    """Each is sold once, and one comes back."""
    log = orders(900, users=300, seed=random.integers(100))
    log = with_buyers(log.assign(SKU=[f"v{n}" for n in range(900)]))
    back = log[:1].assign(Quantity="-1")
    return pd.concat([log, back], ignore_index=True)


def texts(value):
    """All that a model holds in words. Its file is compressed, so its bytes would show nothing."""
    if isinstance(value, pd.DataFrame | pd.Index):
        return pd.DataFrame(value).select_dtypes(exclude="number").to_csv()
    if is_dataclass(value):
        value = [getattr(value, x.name) for x in fields(value)]
    if isinstance(value, dict):
        value = [*value.items()]
    if isinstance(value, list | tuple):
        return " ".join(map(texts, value))
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_an_erased_customer_is_in_no_saved_file_route_export_or_report(seed, tmp_path, monkeypatch):
    random = np.random.default_rng(seed)
    log = one_off_goods(random) if seed % 2 else with_buyers(orders(900, users=60, seed=seed))
    if seed > 1:
        log["Product name"] = "fine thing " + log["SKU"]
    own = log[log["Customer"] == random.choice(log["Customer"])]
    log = pd.concat([log, own[:1].assign(Quantity="-1")])
    cells = own.iloc[0][["Customer", "Billing Name", "Email", "Street"]].tolist()
    shop = Shop(tmp_path, monkeypatch, log, dataset={"columns": {"user_id": "Customer"}})
    shop.repro()
    shop.receval("refit")
    assert cells[0] in texts(shop.model()) and cells[0] not in texts(shop.model().forget(cells[0]))

    shop.export(log[log["Customer"] != cells[0]])
    shop.receval("update")
    assert "model.safetensors" in shop.receval("export", "lists.csv")
    with pytest.raises(api.UserError, match="knows no user"):
        shop.receval("recommend", "--user", cells[0])
    client = TestClient(application(use.served([], Path("model.safetensors"))), "http://localhost")
    asked = {"user": cells[0]}
    assert client.get("/recommend", params=asked).json()["source"] == "popular"
    assert client.get("/recommend", params=asked | {"model": "pop"}).status_code == 404
    answers = [
        client.get("/explorer/about"),
        client.get("/explorer/users", params={"start": cells[0][:-1]}),
        client.post("/explorer/context", json=asked | {"item": own["SKU"].iloc[-1]}),
    ]
    files = [Path("lists.csv"), *Path("report").rglob("*.*")]
    said = [texts(shop.model()), *(x.text for x in answers), *(x.read_text() for x in files)]
    assert not [cell for cell in cells if cell in "".join(said)]
    assert "Zed Person" not in "".join(said)


def test_a_column_is_the_products_only_if_different_buyers_agree_on_it():
    log = with_buyers(orders(2000, users=200))
    number = log["SKU"].str[1:].astype(int)
    log["Product name"] = "fine thing " + log["SKU"]
    log["Brand"] = (number % 7).map("brand {}".format)
    log["Country"] = np.where(log["Customer"].str.endswith("0x"), "France", "United Kingdom")
    model = api.fit(log, "pop", dataset={"columns": {"user_id": "Customer"}})
    assert {"brand"} == set(model.details) & {"brand", "country", "street", "billingname"}
    later = log[-1:].assign(SKU="new", Brand="brand 9")
    assert (
        model.update(later).recommend("kd1x", where={"brand": "brand 9"})["item_id"].item() == "new"
    )


def test_an_older_model_shows_no_buyers_columns():
    model = api.load(OLDER / "one-off.safetensors")
    assert "Zed Person" not in texts(model) and "Long Lane" not in texts(model)
    assert "Zed Person" not in texts(model.update(one_off_goods(np.random.default_rng(0))))
    assert "brand" in api.load(OLDER / "brands.safetensors").details


def test_only_its_owner_reads_the_log_of_lists(tmp_path):
    api.fit(orders(600, users=30), "pop").save(file := tmp_path / "model")
    log = tmp_path / "lists.jsonl"
    app = application(use.served([file], file), lists_file=log)
    for _ in ("at first", "after a rotation"):
        TestClient(app, "http://localhost").get("/recommend?user=c1")
        assert "c1" in log.read_text() and log.stat().st_mode & 0o777 == 0o600
        log.unlink()
