"""`receval serve` on loopback, and its explorer in a real browser."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.messages.errors import UserError
from pipeline.serving.server import application
from pipeline.serving.watching import Watched
from tests.projects import REPOSITORY, write_shop
from tests.test_formats import V1

MARKUP = '<img src=x onerror="document.title=1">&/?#'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    dataset = write_shop(folder)
    rows, items = (pd.read_csv(dataset[x], dtype=str) for x in ("interactions", "items"))
    items = items.assign(title=items["title"] + MARKUP, image=f"{folder}/" + items["image"])
    items.loc[0, "image"], items["shelf"] = dataset["items"], ["top", "low", MARKUP[:3]] * 16
    for table in (rows, items):
        table.replace({"001": MARKUP, "u1": MARKUP}, inplace=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder / "cache"))
        text = api.encode(items[:47], "textual", "tfidf")
        as_saved = {"strip_html": False}
        known = rows.query("item_id != '047'")
        model = api.fit(known, "ease", items=items[:47], textual=text, dataset=as_saved)
        model.add_items(items).save(file := folder / "ease")
        api.fit(rows, "pop", items=items, dataset=as_saved).save(folder / "pop")
        command = [sys.executable, "-m", "pipeline", "serve", file, folder / "pop", "--port", "0"]
        process = subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
    url = process.stdout.readline().split()[-1]
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        yield SimpleNamespace(client=client, url=url, file=file, model=api.load(file))
    process.kill()
    process.communicate()


def ids(response):
    return [item["item_id"] for item in response.raise_for_status().json()["items"]]


@pytest.mark.slow
def test_the_routes_answer_as_the_model_does(served):
    client, model = served.client, served.model
    filters = {"where": {"shelf": ["low"]}, "exclude": ["004"], "k": 3}
    for response, expected in (
        (client.get("/recommend", params={"user": MARKUP}), model.recommend(MARKUP)),
        (
            client.post("/recommend", json={"user": "u2", **filters}),
            model.recommend("u2", **filters),
        ),
        (
            client.post("/recommend", json={"history": ["x", "005"]}),
            model.recommend_for_items("005"),
        ),
        (client.get("/similar?item=005&k=4"), model.similar("005", 4)),
        (client.get("/search?q=red+mug"), model.search("red mug")),
        (client.get("/explain?user=u2&item=006"), model.explain("u2", "006")),
    ):
        assert ids(response) == expected["item_id"].tolist() != []
    sources = [client.get(f"/recommend?user={x}").json()["source"] for x in ("u2", "nobody")]
    assert sources == ["personal", "popular"]
    assert "/recommend" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/recommend?user=u2&k=1001", None, 422, "k: .* 1000"),
        ("/recommend", None, 422, "user"),
        ("/similar?item=x", None, 404, "knows no item"),
        ("/search?q=mug&model=pop", None, 400, "keeps no item features"),
        ("/picture?item=000", None, 404, "no picture"),
        ("/picture?item=../items.csv", None, 404, "no picture"),
        ("/recommend", "{}", 422, "either user or history"),
        ("/recommend", "{", 422, "JSON"),
        ("/recommend", '{"user": "u2", "k": NaN}', 422, "k"),
        ("/recommend", '{"user": "u2", "where": {"\\ud83c": 1}}', 400, "no column"),
        ("/recommend", f'{{"history": {[1] * 1001}}}', 422, "at most 1000"),
        ("/recommend", " " * 1_000_001, 413, "1,000,000 bytes"),
    ],
    ids=range(12),
)
def test_bad_input_gets_a_4xx_with_its_cause(served, path, body, status, cause):
    headers = {"Content-Type": "application/json"}
    response = served.client.request("POST" if body else "GET", path, content=body, headers=headers)
    assert response.status_code == status
    assert pd.Series([response.json()["detail"]]).str.contains(cause).item()


def test_a_replaced_file_drops_no_request_and_a_damaged_one_is_not_taken(served):
    def wait_for(is_done):
        for _ in range(600):
            list(threads.map(lambda _: ids(client.get("/recommend?user=u2")), range(8)))
            if is_done(health := client.get("/health").json()):
                return health
            time.sleep(0.02)
        raise AssertionError(health)

    client, saved = served.client, served.file.read_bytes()
    with ThreadPoolExecutor(4) as threads:
        served.model.update(pd.DataFrame({"user": ["new"], "item": ["005"]})).save(served.file)
        wait_for(lambda health: health["users"] == 61)
        served.file.write_bytes(saved[:-1] + bytes([saved[-1] ^ 1]))
        assert wait_for(lambda health: health["fault"])["users"] == 61
        served.model.save(served.file)
        wait_for(lambda health: health["users"] == 60 and not health["fault"])


def test_tokens_and_hosts_with_a_file_of_the_first_release(served):
    file = V1 / "bprmf.safetensors"
    client = TestClient(application({"old": Watched(file, lambda: api.load(file))}, "secret"))
    ways = [{}, {"headers": {"Authorization": "Bearer wrong"}}]
    ways += [{"headers": {"Authorization": "Bearer secret"}}, {"auth": ("anyone", "secret")}]
    assert [client.get("/recommend?user=x", **x).status_code for x in ways] == [401, 401, 200, 200]
    assert served.client.get("/health", headers={"Host": "shop.example"}).status_code == 400
    with pytest.raises(UserError, match="--no-token"):
        CliRunner().invoke(app, ["serve", "absent", "--host", "0.0.0.0"], catch_exceptions=False)


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.slow
def test_the_explorer(served, browser, width):
    page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(served.url)
    expect(page.locator("#lists h2")).to_contain_text("Popular items")
    page.get_by_label("Customer").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#context h2")).to_contain_text(f"History of {MARKUP}")
    titles = served.model.recommend(MARKUP, 12, where={"shelf": "low"})["title"].tolist()
    page.locator("[name='where.shelf']").select_option("low")
    expect(page.locator("#lists .title")).to_have_text(titles[:12])
    expect(page.locator("#lists small").first).to_contain_text("Because of Thing")
    page.get_by_label("Beside").select_option("pop")
    page.reload()
    expect(page.locator("#lists .model")).to_have_text(["ease", "pop"])
    page.wait_for_function("() => document.querySelector('#lists img').naturalWidth > 0")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.locator("#lists a").first.press("Enter")
    expect(page.locator("#context .title")).to_have_text(titles[:1])
    page.goto(f"{served.url}/?q=Thing+47")
    expect(page.locator("#lists li").first.locator(".new")).to_be_visible()
    page.locator("#lists button").first.press("Enter")
    expect(page.locator("#basket .title")).to_have_text([f"Thing 47{MARKUP}"])
    page.locator("#tally").click()
    expect(page.locator("#lists h2")).to_contain_text("Recommended")
    page.go_back()
    expect(page.locator("#lists h2")).to_contain_text("Matches")
    assert page.title() == "Explorer" and all(url.startswith(served.url) for url in requests)
