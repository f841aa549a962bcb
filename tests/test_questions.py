"""One question gives one list through every entry point. The shop is synthetic."""

import json
import re
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.kernels import limits
from pipeline.messages.errors import UserError
from pipeline.serving import watching
from pipeline.serving.server import application
from pipeline.serving.titles import Titles
from pipeline.serving.watching import Watched
from tests.projects import REPOSITORY
from tests.test_updates import LIFECYCLE, fitted, timed_shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    rows, items = timed_shop()
    items["price"] = [f"{5 + n // 2},{'50' if n % 2 else '00'}" for n in range(48)]
    items["brand"] = [f"b{n % 5}" for n in range(48)]
    items["sale"] = ["yes", "no", "no"] * 16
    items["added"] = [f"2024-01-{1 + n % 28:02} 10:00" for n in range(48)]
    file = tmp_path_factory.mktemp("questions") / "model"
    fitted(rows, items, "blend", repeats=True).save(file)
    models = {"model": Watched(file, lambda: api.load(file))}
    client = TestClient(application(models), base_url="http://localhost")
    items = items.assign(cost=5 + np.arange(48) / 2).set_index("item_id")
    return SimpleNamespace(
        model=api.load(file), file=file, client=client, items=items, models=models
    )


def random_rules(random, ids):
    every = {
        "allow": random.choice(ids, 40, replace=False).tolist(),
        "exclude": random.choice(ids, 4).tolist(),
        "where": {"price": {"min": 7.5, "max": int(random.integers(20, 30))}},
        "repeats": bool(random.integers(2)),
        "most_per": {"brand": int(random.integers(1, 4))},
        "boost": [{"where": {"sale": True}, "places": 2}],
        "offset": int(random.choice([0, 3, 4])),
    }
    return {key: value for key, value in every.items() if random.random() < 0.5}


@pytest.mark.parametrize("seed", range(24))
def test_every_entry_point_gives_the_same_list_which_obeys_its_rules(shop, tmp_path, seed):
    random = np.random.default_rng(seed)
    model, items = shop.model, shop.items
    rules = random_rules(random, items.index)
    user, cart = f"u{seed}", random.choice(items.index, 2).tolist()
    route, asker, words, ask = [
        ("recommend", {"user": user}, ["--user", user], lambda **x: model.recommend(user, **x)),
        (
            "recommend",
            {"history": cart},
            ["--item", cart[0], "--item", cart[1]],
            lambda **x: model.recommend_for_items(cart, **x),
        ),
        (
            "recommend",
            {"user": user, "history": cart[:1]},
            ["--user", user, "--item", cart[0]],
            lambda **x: model.recommend(user, cart=cart[:1], **x),
        ),
        ("similar", {"item": cart[0]}, [cart[0]], lambda **x: model.similar(cart[0], **x)),
    ][seed % 4]
    found = ask(k=4, **rules)["item_id"].tolist()

    body = {**asker, "k": 4, **rules}
    query = {
        k: json.dumps(x) if k in ("where", "most_per", "boost") else x for k, x in body.items()
    }
    for response in (
        shop.client.post(f"/{route}", json=body),
        shop.client.get(f"/{route}", params=query),
        shop.client.post("/explorer/view", json=body),
    ):
        assert [x["item_id"] for x in response.raise_for_status().json()["items"]] == found
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    flags = ["-k", "4", "--model", str(shop.file), "--rules", str(tmp_path / "rules.json")]
    printed = CliRunner().invoke(app, [route, *words, *flags], catch_exceptions=False).output
    assert re.findall(r"\bi\d\d\b", printed) == found

    narrowed = {key: rules[key] for key in rules.keys() & {"repeats"}}
    order = items.loc[ask(k=48, **narrowed)["item_id"]]
    order = order[order.index.isin(rules.get("allow", items.index))]
    order = order[~order.index.isin(rules.get("exclude", []))]
    if "where" in rules:
        order = order[order["cost"].between(*rules["where"]["price"].values())]
    most = rules.get("most_per", {}).get("brand", 48)
    assert not set(found) & set(asker.get("history", []))
    if "boost" not in rules:
        assert (
            found == order.groupby("brand").head(most).index[rules.get("offset", 0) :][:4].tolist()
        )
    else:
        assert set(found) <= set(order.index) and len(set(found)) == len(found)
        assert (items.loc[found, "brand"].value_counts() <= most).all()
        if not rules.get("offset") and most > 1:
            assert set(order[order["sale"] == "yes"].index[:2]) <= set(found)


def test_pages_with_a_boost_share_no_item_and_an_export_obeys_rules(shop, tmp_path):
    boost = [{"where": {"added": {"min": "2024-01-20", "max": "2024-01-28"}}, "places": 1}]
    pages = [shop.model.recommend("u1", 5, boost=boost, offset=x) for x in (0, 5, 10)]
    assert pd.concat(pages)["item_id"].is_unique and pd.concat(pages)["rank"].tolist()[-1] == 15
    assert all((shop.items.loc[x["item_id"], "added"] > "2024-01-20").any() for x in pages)
    (tmp_path / "rules").write_text('{"where": {"sale": true}, "most_per": {"brand": 1}}')
    words = ["export", tmp_path / "l.csv", "--model", shop.file, "--rules", tmp_path / "rules"]
    CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
    lists = pd.read_csv(tmp_path / "l.csv").join(shop.items[["sale", "brand"]], on="item_id")
    assert set(lists["sale"]) == {"yes"} and (lists.groupby("user_id").size() == 5).all()


def test_numbers_are_numbers():
    tables = [
        pd.read_csv(LIFECYCLE / f"where-numbers/{x}.csv", dtype=str) for x in ("orders", "products")
    ]
    model = api.fit(tables[0], "pop", items=tables[1])

    def listed(**where):
        return set(model.recommend("zz", 9, unknown="popular", where=where)["item_id"])

    assert listed(price=50) == {"i1"} and listed(price=12.5) == {"i2"}
    assert listed(stock=True) == listed(stock={"min": 1}) == listed() - {"i3"}


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"where": {"price": ">0"}}, "holds numbers"),
        ({"where": {"sale": "perhaps"}}, "holds yes or no"),
        ({"where": {"brand": True}}, "holds text"),
        ({"where": {"brand": {"min": 1}}}, "neither numbers nor dates"),
        ({"where": {"price": {"above": 1}}}, "min and max"),
        ({"most_per": {"colour": 1}}, "no column colour"),
        ({"boost": [{"where": {"sale": True}}]}, "places"),
        ({"stock": 1}, "stock"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused_everywhere(shop, rules, cause):
    with pytest.raises(UserError, match=cause):
        shop.model.recommend("u1", **rules)
    query = {key: json.dumps(value) for key, value in rules.items()}
    for response in (
        shop.client.post("/recommend", json={"user": "u1", **rules}),
        shop.client.get("/similar", params={"item": "i01", **query}),
    ):
        assert response.is_client_error and cause in response.json()["detail"]


def test_what_a_load_balancer_a_monitor_and_another_site_get(shop, tmp_path):
    options = {"prefix": "recs/", "origins": ["https://shop.example"], "lists_file": tmp_path / "l"}
    client = TestClient(application(shop.models, "secret", **options))
    health = client.get("/recs/health", auth=("", "secret")).json()
    assert client.get("/recs/ready").json() == client.get("/ready").json() == {"ready": True}
    assert client.head("/ready").status_code == 200 and client.get("/metrics").status_code == 401
    origin = {"Origin": "https://shop.example", "Access-Control-Request-Method": "POST"}
    assert client.options("/recs/recommend", headers=origin).status_code == 200
    answer = client.get("/recs/recommend?user=u1&k=2", auth=("", "secret")).json()
    assert answer["version"] == health["version"] and health["latest_event"].startswith(
        "1970-03-01"
    )
    line = json.loads((tmp_path / "l").read_text())
    assert (line["user"], line["request_id"]) == ("u1", answer["request_id"])
    assert line["items"] == [item["item_id"] for item in answer["items"]]
    metrics = client.get("/metrics", auth=("", "secret")).text
    assert 'receval_requests_total{route="/recommend",status="200"} 1.0' in metrics


def test_a_failed_reload_is_tried_again(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "SECONDS_BETWEEN_TRIES", 0)
    results = [shop.model, MemoryError("no room"), shop.model]

    def load():
        if isinstance(results[0], Exception):
            raise results.pop(0)
        return results.pop(0)

    (file := tmp_path / "model").write_text("1")
    watched = Watched(file, load)
    first = watched.loaded.version
    file.write_text("22")
    watched.refresh()
    assert watched.fault == "no room" and watched.loaded.version == first
    watched.refresh()
    assert watched.fault is None and watched.loaded.version != first


@pytest.mark.slow
def test_the_server_needs_no_cache_and_a_stalled_client_does_not_hold_it(tmp_path):
    fitted(*timed_shop(), "pop").save(tmp_path / "model")
    script = (
        "import numba.core.caching as c, pipeline.cli as p; "
        "c.CacheImpl._locator_classes = []; p.main()"
    )
    command = [sys.executable, "-c", script, "serve", tmp_path / "model", "--port", "0"]
    with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = httpx.URL(server.stdout.readline().split()[-1])
            assert httpx.get(url.join("/recommend?user=u1"), trust_env=False, timeout=60).is_success
            with socket.create_connection((url.host, url.port)) as stalled:
                head = "POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"
                stalled.sendall(head.encode())
                assert httpx.head(url.join("/ready"), trust_env=False, timeout=60).is_success
                server.send_signal(signal.SIGTERM)
                assert server.wait(60) in (0, -signal.SIGTERM)
        finally:
            server.kill()


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    files = {"memory.max": "1000", "memory.current": "700", "memory.stat": "inactive_file 100"}
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    assert (limits.total_bytes(), limits.available_bytes()) == (1000, 400)
    (tmp_path / "memory.max").write_text("max\n")
    assert limits.total_bytes() > 10**8


@pytest.mark.parametrize(
    ("words", "first"),
    [
        ("Up", "Up (2009)"),
        ("the matrix", "Matrix, The (1999)"),
        ("amelie", "Amélie"),
        ("uper", "Super"),
    ],
)
def test_the_exact_title_comes_first(words, first):
    titles = [
        "Super",
        "Up in the Air",
        "Matrix Reloaded, The",
        "Up (2009)",
        "Matrix, The (1999)",
        "Amélie",
    ]
    ids = np.array([f"i{n}" for n in range(len(titles))], object)
    assert titles[Titles(ids, dict(zip(ids, titles, strict=True))).matches(words)[0]] == first
