"""Nothing in a report is hidden or cut off: on a desktop, on a phone or on A4."""

import shutil
import subprocess

import pandas as pd
import pytest

from pipeline.project.results import read_run
from pipeline.report.page import TEMPLATES, write_report
from tests.projects import Project, write_shop

# A4 less its margins, in pixels.
PAPER = 703
VIEWS = [("screen", 1280), ("screen", 1030), ("screen", 800), ("screen", 390), ("print", PAPER)]
DECISIONS = [
    {"key": "split.method", "value": "temporal", "reason": "Every row has a time of its own."},
    {"key": "dataset.min_interactions", "value": "0", "reason": "The 5-core is <b>empty</b>."},
]
# The cells that are hidden, reach beyond their frame or the window, or overflow their own box.
FAULTY_CELLS = """() => [...document.querySelectorAll('td')].filter(cell => {
    const box = cell.getBoundingClientRect();
    const frame = cell.closest('.scroll, .answer').getBoundingClientRect();
    const isCut = box.right > Math.min(frame.right, innerWidth) + 1;
    const isShown = cell.checkVisibility() && !isCut && cell.scrollWidth <= cell.clientWidth + 1;
    return cell.innerHTML && !isShown;
}).map(cell => cell.outerHTML)"""


def crowded_page():
    """Tables that are wider and less even than a small run's."""
    leader = {
        "model": "content_ridge",
        "features": "resnet50 + all-MiniLM-L6-v2, precision=bfloat16",
        "test": 29.25,
        "low": 28.03,
        "high": 30.47,
        "against the choice": "no detectable difference",
        "validation": 31.5,
        "recall@20": 41.75,
        "seeds": 3,
        "extraction s": 12345.67,
        "training s": 1181.5,
    }
    blind = leader | {"test": "cannot score unseen items", "low": None, "high": None}
    scores = {f"content_ridge{n}": 100.0 + n for n in range(25)}
    lacking = dict.fromkeys(scores) | {"content_ridge1": "cannot score unseen items"}
    counts = {"users": 1_162_541, "items": 162_541, "rows": 125_000_095}
    source = """{% import "parts.html" as parts %}{% include "head.html" %}</head><body>
        {{ parts.intervals(leaders, "test") }}{{ parts.intervals(leaders[1:2], "test") }}
        {{ parts.table(slices) }}{{ parts.heat_map(slices) }}{{ parts.table(filters) }}"""
    return TEMPLATES.from_string(source).render(
        leaders=[leader, blind, leader | {"against the choice": "the choice"}],
        slices=[{"slice": "new items", **lacking}, {"slice": "popular items", **scores}],
        filters=[{"step": "guests (" + "*" * 60 + ")", **counts}],
    )


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layout")
    project = Project(
        folder / "p",
        dataset=write_shop(folder / "shop"),
        protocol="default",
        extractor={"visual": "none", "textual": "tfidf"},
        models=["pop", "itemknn", "content_knn"],
        ratings={"algorithms": ["mean"]},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder / "cache"))
        project.run_stages(patch, until="evaluate")
        run = read_run()
    run = run._replace(summary=run.summary.model_copy(update={"decisions": DECISIONS}))
    write_report(project.folder / "report", [run], {})
    (project.folder / "report/crowded.html").write_text(crowded_page())
    return project.folder / "report"


@pytest.mark.parametrize("name", ["index.html", "ratings/index.html", "crowded.html"])
@pytest.mark.parametrize(("media", "width"), VIEWS)
def test_every_cell_is_shown_whole(report, browser, name, media, width):
    with browser.new_page(viewport={"width": width, "height": 800}) as page:
        page.emulate_media(media=media)
        page.goto((report / name).as_uri())
        if media == "screen":
            page.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
        assert page.locator("td").count() > 10
        assert page.evaluate(FAULTY_CELLS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_on_a_phone_each_value_of_a_card_has_its_label(report, browser):
    labelled = "cells => cells.map(x => [getComputedStyle(x, '::before').content, x.innerText])"
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        page.goto((report / "crowded.html").as_uri())
        card = dict(page.locator("tr.choice td").evaluate_all(labelled))
    assert card['"95% interval"'] == "28.03 to 30.47"
    assert card['"extraction s"'] == "12,345.67"


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_a4_holds_the_intervals_the_costs_and_the_folded_sections(report, browser, tmp_path):
    def printed(name):
        with browser.new_page(java_script_enabled=False) as page:
            page.goto((report / name).as_uri())
            page.pdf(path=tmp_path / "page.pdf", format="A4")
        text = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True)
        return " ".join(text.split())

    crowded = printed("crowded.html")
    for text in ("28.03 to 30.47", "12,345.67", "1,181.50", "124.00", "125,000,095"):
        assert text in crowded
    assert "repeated user-item pairs" in printed("index.html")


def test_decisions_are_shown_and_exported(report, browser):
    with browser.new_page() as page:
        page.goto((report / "index.html").as_uri())
        said = page.inner_text("details:has-text('protocol: auto')")
    assert all(text in said for decision in DECISIONS for text in decision.values())
    assert "set its key in params.yaml" in said
    exported = pd.read_csv(report / "tables/decisions.csv", dtype=str)
    assert exported[["key", "value", "reason"]].to_dict("records") == DECISIONS
