"""The explorer in a browser, on a project with a trained model and a picture encoder."""

import json
import subprocess
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from pipeline.serving.titles import Titles
from tests.projects import Project, add_columns, write_shop
from tests.test_updates import receval

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["before an update", "after an update"])
def site(request, project):
    """After the update, a new customer has taken a new item."""
    if request.param == "after an update":
        rows, items = (pd.read_csv(project.tables[x], dtype=str) for x in ("interactions", "items"))
        visit = pd.DataFrame(
            {"user_id": "new", "item_id": ["001", "fresh"], "timestamp": str(10**9)}
        )
        pd.concat([rows, visit]).to_csv(project.tables["interactions"], index=False)
        fresh = items[5:6].assign(item_id="fresh", title="Fresh thing")
        pd.concat([items, fresh]).to_csv(project.tables["items"], index=False)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(project.folder)
            assert "1 users and 1 items" in receval("update")
    options = {"cwd": project.folder, "env": project.environment(), "stdout": subprocess.PIPE}
    command = ["receval", "serve", "model.safetensors", "bprmf.safetensors", "--port", "0"]
    with subprocess.Popen(command, text=True, **options) as server:
        yield SimpleNamespace(url=server.stdout.readline().split()[-1], when=request.param)
        server.kill()


@pytest.fixture(scope="module")
def project(tmp_path_factory, checkpoints):
    folder = tmp_path_factory.mktemp("explorer")
    tables = write_shop(folder / "shop", items=72)
    add_columns(
        tables,
        price=[str(5 + n) for n in range(72)],
        brand=["a", "b", "c"] * 24,
        status=["active"] * 71 + ["draft"],
    )
    rows = pd.read_csv(tables["interactions"], dtype=str)
    heavy = pd.DataFrame({"user_id": "heavy", "item_id": [f"{n:03}" for n in range(60)]})
    heavy["timestamp"] = 86_400 * heavy.index
    pd.concat([rows, heavy]).to_csv(tables["interactions"], index=False)
    made = Project(
        folder / "p",
        dataset=tables | {"min_interactions": 0},
        extractor={"textual": "none"},
        extractors={"resnet50": {"checkpoint": checkpoints["resnet50"]}},
        models=["itemknn", "bprmf"],
        training={"epochs": 3},
        tuning={"quick": False},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder / "cache"))
        made.run_stages(patch)
        receval("refit", "--model", "itemknn")
        receval("refit", "bprmf.safetensors", "--model", "bprmf")
    made.tables = tables
    return made


@pytest.fixture
def page(browser):
    opened = browser.new_page(viewport={"width": 390, "height": 800})
    opened.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    yield opened
    opened.close()


def titles(page, where):
    page.wait_for_selector("main[aria-busy=false]")
    return page.locator(f"{where} .title").all_text_contents()


def test_two_saved_models_stand_side_by_side(site, page):
    page.goto(f"{site.url}/?user=u1&beside=bprmf.safetensors")
    expect(page.locator("#lists h2")).to_contain_text(["Recommended", "Recommended"])
    assert not set(titles(page, "#context")) & set(titles(page, "#lists"))
    left, right = (set(titles(page, f"#lists > section:nth-child({n})")) for n in (1, 2))
    assert set(titles(page, ".shared")) == left & right
    expect(page.locator("#lists .place")).to_have_text([str(n) for n in range(1, 13)] * 2)
    expect(page.locator("#lists > section")).to_contain_text(
        ["Live: a saved itemknn with no encoder", "a saved bprmf"]
    )
    expect(page.locator("#lists")).to_contain_text("Because of")
    expect(page.locator("#legend")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_it_claims_only_what_happened(site, page):
    page.goto(f"{site.url}/?user=nobody")
    expect(page.locator("#lists h2")).to_contain_text("no customer has this id")
    page.goto(f"{site.url}/?user=u1&model=absent")
    expect(page.locator("#lists")).to_contain_text("There is no model")
    expect(page.locator("#lists h2")).to_contain_text("No list")
    page.route("**/explorer/view", lambda route: None)
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#status")).to_have_text("Loading…")
    page.route("**/explorer/about", lambda route: route.abort())
    page.reload()
    expect(page.locator("#status")).to_contain_text("could not start")


def test_a_long_history_is_dated_and_can_be_shown_whole(site, page):
    page.goto(site.url)
    page.locator("#examples a").first.click()
    expect(page.locator("#context h2")).to_contain_text("History of")
    page.goto(f"{site.url}/?user=heavy")
    expect(page.locator("#context h2")).to_contain_text("the latest 48 of 60")
    expect(page.locator("#context time").first).to_have_text("1970-03-01")
    page.get_by_text("Show all").click()
    expect(page.locator("#context li")).to_have_count(60)


def test_a_search_a_basket_and_an_item(site, page):
    page.goto(f"{site.url}/?q=thing+4&user=u1&where.brand=b")
    assert titles(page, "#lists")[0] == "Thing 4"
    expect(page.locator("#lists")).to_contain_text("The rules hide")
    page.locator("#lists button").first.click()
    expect(page.locator("#tally")).to_be_in_viewport()
    assert "q=thing" in page.url and "user=u1" in page.url
    page.get_by_label("Customer").fill("")
    page.keyboard.press("Enter")
    expect(page.locator("#lists h2")).to_contain_text("Recommended")
    page.locator("#basket a").click()
    expect(page.locator("#context")).to_contain_text("red mug")
    expect(page.locator("#context")).to_contain_text("price: 9")


def test_the_shown_request_gives_the_shown_list(site, page):
    page.goto(f"{site.url}/?user=u2&boost=brand%3A+c&places=1")
    page.get_by_label("for each").select_option("brand")
    page.get_by_label("price from").fill("30")
    page.keyboard.press("Enter")
    expect(page.locator("#lists pre")).to_contain_text('"min":"30"')
    first, body = page.locator("#lists pre").text_content().splitlines()
    answer = httpx.post(first.split()[1], json=json.loads(body), trust_env=False, timeout=60).json()
    assert [x["title"] for x in answer["items"]] == titles(page, "#lists")
    assert len(answer["items"]) == 6


def test_quick_clicks_all_reach_the_basket(site, page):
    page.goto(f"{site.url}/?user=u1")
    wanted = titles(page, "#lists")[:3]
    page.locator("#lists button").evaluate_all("all => all.slice(0, 3).forEach(x => x.click())")
    expect(page.locator("#basket .title")).to_have_text(wanted)


def test_unknown_customers_and_items_are_called_so(site, page):
    page.goto(f"{site.url}/?user=nobody&basket=001&basket=absent")
    expect(page.locator("#lists")).to_contain_text("No customer has the id nobody")
    expect(page.locator("#basket")).to_contain_text("No item has the id absent")
    page.goto(f"{site.url}/?item=absent")
    expect(page.locator("#lists")).to_contain_text("knows no item")
    expect(page.locator(".card")).to_have_count(0)


def test_a_withdrawn_product_is_marked_and_no_rule_is_blamed(site, page):
    page.goto(f"{site.url}/?item=071")
    expect(page.locator("#context")).to_contain_text("It is not on sale")
    page.goto(f"{site.url}/?q=thing+71")
    expect(page.locator("#lists")).to_contain_text("Not on sale: 1 title")
    expect(page.locator("#lists")).not_to_contain_text("The rules hide")


def test_rules_stay_in_sight_and_a_wrong_number_gets_plain_words(site, page):
    page.goto(f"{site.url}/?user=u1&per=brand&most=1.5")
    expect(page.locator("#rules summary")).to_have_text("More rules (2 set)")
    expect(page.get_by_label("At most")).to_be_visible()
    expect(page.locator("#lists")).to_contain_text('"At most" takes a whole number of 1 or more.')


def test_there_is_a_way_back_from_a_whole_history_and_from_a_page(site, page):
    page.goto(f"{site.url}/?user=heavy&all=1")
    expect(page.locator("#context li")).to_have_count(60)
    assert page.locator("#context").bounding_box()["height"] < 600
    page.get_by_text("Show fewer").click()
    expect(page.locator("#context li")).to_have_count(48)
    page.goto(f"{site.url}/?user=u1&offset=12")
    page.get_by_text("Previous page").click()
    expect(page.locator("#lists .place").first).to_have_text("1")


@pytest.mark.parametrize(
    ("words", "first"),
    [("Schindlers List", 0), ("spiderman", 1), ("spider man", 1), ("walle", 2), ("300", 4)],
)
def test_a_title_is_found_as_people_type_it(words, first):
    names = ["Schindler's List (1993)", "Spider-Man (2002)", "WALL·E (2008)", "Quiz", "300 (2007)"]
    ids = np.array(["a", "b", "c", "300", "e"], object)
    assert Titles(ids, dict(zip(ids, names, strict=True))).matches(words)[0] == first
