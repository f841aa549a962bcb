"""The page, in a real browser too, and the exported tables."""

import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from pipeline.evaluation.gains import gains
from pipeline.extractors.catalogue import BUILT_IN
from pipeline.models import MODELS
from pipeline.project.results import read_run
from pipeline.report.answer import answer
from pipeline.report.charts import cost_chart, pareto_front
from pipeline.report.formats import write_formats
from pipeline.report.names import NAMES
from pipeline.report.page import write_report
from pipeline.report.study import Study
from tests.projects import Project, write_kinds, write_shop

TITLE = '<img src=x onerror="document.title=1"></figure><script>document.title=1</script> & co'


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Real features, then shuffled ones."""
    folder, found = tmp_path_factory.mktemp("report"), []
    dataset = write_shop(folder / "shop")
    pd.read_csv(dataset["items"], dtype=str).assign(title=TITLE).to_csv(
        dataset["items"], index=False
    )
    project = Project(
        folder / "p",
        dataset=dataset | {"strip_html": False},
        extractor={"visual": "precomputed", "visual_file": write_kinds(folder), "textual": "none"},
        models=["pop", "content_knn", "vbpr"],
        training={"epochs": 3},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder / "cache"))
        for shuffle in ("none", "visual"):
            project.set(extractor={"shuffle": shuffle})
            project.run_stages(patch, until="evaluate")
            found.append(read_run())
    return found


@pytest.mark.slow
def test_a_study_pairs_each_extractor_with_its_control(runs):
    study = Study(runs)
    assert [entry.model for entry in study.options].count("pop") == 1
    found = {gain.model: gain for gain in gains(study.options)}
    real, shuffled = (run.summary.metrics["content_knn"]["ndcg@20"] for run in runs)
    assert found["content_knn"].control == "shuffled precomputed"
    assert found["content_knn"].estimate.value == pytest.approx(real - shuffled, abs=1e-4)
    assert [gain.estimate.verdict for gain in found.values()] == ["better", "needs more seeds"]


def test_cells_that_differ_by_rounding_list_an_encoder_once(runs):
    other = runs[0]._replace(summary=runs[0].summary.model_copy(deep=True))
    other.summary.probe["modalities"]["visual"]["new_items"]["difference"] += 1e-6
    assert len(Study([runs[0], other]).probed) == 1
    assert len(Study([runs[0], other._replace(variant="precision=int8")]).probed) == 2


def test_the_choice_reads_no_test_row_and_keeps_no_control(runs):
    def missed(run):
        ranks = {name: 0 * x for name, x in run.evidence.test.ranks.items()}
        test = replace(run.evidence.test, ranks=ranks)
        return run._replace(evidence=replace(run.evidence, test=test))

    choices = [Study(x).choice for x in (runs, [*map(missed, runs)], runs[1:])]
    assert [(x.model, x.extractors) for x in choices] == [
        ("content_knn", {"visual": "precomputed"}),
        ("content_knn", {"visual": "precomputed"}),
        ("pop", {}),
    ]


def test_the_pareto_front():
    points = [(1, 5), (1, 4), (2, 5), (3, 7), (9, 6)]
    options = [
        SimpleNamespace(encoding_seconds=0, training_seconds=x, test=SimpleNamespace(value=y))
        for x, y in points
    ]
    assert pareto_front(options) == [options[0], options[3]]


def test_text_stays_text_in_every_format(tmp_path):
    write_formats(
        tmp_path / "t", [{"name": "=a|*b*_\\x{1}%<i>\n007", "score": 1.234}, {"name": "007"}]
    )
    assert r"=a\|\*b\*\_\\x{1}%\<i\> 007" in (tmp_path / "t.md").read_text()
    assert r"\_\textbackslash{}x\{1\}\%" in (tmp_path / "t.tex").read_text()
    assert pd.read_csv(tmp_path / "t.csv", dtype=str)["name"].str[:3].tolist() == ["'=a", "007"]


def test_the_cost_chart_has_choices_without_content_and_no_pure_control(runs):
    front = cost_chart(Study(runs))[1]
    assert front[0].model in ("pop", "content_knn") and all(
        x.extractors == {"visual": "precomputed"} or x.model == "pop" for x in front
    )
    assert [x.model for x in cost_chart(Study(runs[1:]))[1]] == ["pop"]


def test_the_next_command_leads_to_the_choice(runs):
    swept = runs[0]._replace(settings={"extractor.shuffle": "none", "dataset.name": "a b"})
    assert answer(Study([swept])).command == (
        "dvc exp run -S extractor.shuffle=none -S 'dataset.name=a b'"
    )
    said = answer(Study(runs[1:]))
    assert said.command == "receval refit --model pop"
    assert [row["verdict"] for row in said.rows] == ["drop"]


def test_an_option_that_beats_the_choice_on_test_is_named(runs):
    assert "is clearly behind" not in answer(Study(runs[:1])).sureness
    ranks = dict(runs[0].evidence.test.ranks)
    ranks["pop"] = np.ones_like(ranks["pop"])
    test = replace(runs[0].evidence.test, ranks=ranks)
    beaten = runs[0]._replace(evidence=replace(runs[0].evidence, test=test))
    assert "is clearly behind the best other model, pop" in answer(Study([beaten])).sureness


def test_the_cells_of_a_sweep_can_be_told_apart(runs, tmp_path):
    other = runs[1]._replace(summary=runs[1].summary.model_copy(update={"shuffled": []}))
    cells = [runs[0]._replace(variant="pca=8"), other._replace(variant="pca=64")]
    write_report(tmp_path, cells, {})
    for name in ("probe", "leaderboard", "extractors_by_model"):
        labels = pd.read_csv(tmp_path / f"tables/{name}.csv").select_dtypes("str")
        assert not labels.drop(columns="verdict", errors="ignore").duplicated().any()
    page = BeautifulSoup((tmp_path / "index.html").read_text(), "lxml")
    assert len(page.select("details[open] .heat .best")) == 2
    assert all((tmp_path / x["href"]).exists() for x in page.select("a[href^=tables]"))


def test_the_leaderboard_has_the_same_columns_and_order_everywhere(runs, tmp_path):
    write_report(tmp_path, runs, {})
    board = pd.read_csv(tmp_path / "tables/leaderboard.csv").drop(columns=["study", "metric"])
    lines = (tmp_path / "tables/leaderboard.tex").read_text().splitlines()
    header, *rows = (x.removesuffix(r" \\").split(" & ") for x in lines if " & " in x)
    assert [x.lower() for x in header] == list(board)
    assert [x[0] for x in rows] == [NAMES[x] for x in board["model"]]
    page = BeautifulSoup((tmp_path / "index.html").read_text(), "lxml")
    table = page.select_one("tr.choice").find_parent("table")
    shown = [x.get_text(strip=True) for x in table.select("th") if x.get_text(strip=True)]
    assert " ".join(shown) == " ".join(x for x in board if "@" not in x).replace(
        "low high", "95% interval"
    )
    assert [x.get_text(strip=True) for x in table.select("td:first-child")] == list(board["model"])


def test_a_customers_marked_items_are_test_rows_in_their_list(runs):
    rows, customers = runs[0].evidence.test.rows, runs[0].summary.gallery.customers
    bought = rows.groupby("user_id")["item_id"].agg(set)
    assert any(x.taken for x in customers)
    for x in customers:
        listed = {item for own in x.lists.values() for item in own}
        assert not listed & set(x.history) and any(own & listed == set(x.taken) for own in bought)


def test_the_leaderboard_for_a_paper(runs, tmp_path):
    write_report(tmp_path, runs[:1], {})
    text, scores = (tmp_path / "tables/leaderboard.tex").read_text(), runs[0].summary.metrics
    best, second, _ = sorted((x["ndcg@20"] for x in scores.values()), reverse=True)
    assert rf"\textbf{{{best:.2f}}}" in text and rf"\underline{{{second:.2f}}}" in text
    marked = {x.split()[0]: "dagger" in x for x in text.splitlines() if " & " in x}
    assert marked == {"Model": False, "MostPop": True, "VBPR": False, "ContentKNN": False}
    assert "training.epochs = 3" in text and "training and validation items" in text
    assert "ran once" in text and set(NAMES) >= {*MODELS.entries(), *BUILT_IN}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_latex_table_compiles(runs, tmp_path):
    write_report(tmp_path, runs, {})
    write_formats(tmp_path / "tables/odd", [{"[a]": f"[{TITLE} #$%^~_|\\"}, {"[a]": "*"}])
    tables = "".join(rf"\input{{{x}}}" for x in tmp_path.glob("tables/*.tex"))
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
    (tmp_path / "paper.tex").write_text(paper % tables)
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_in_a_browser(runs, tmp_path, width, browser):
    write_report(tmp_path, runs, {"a cell": TITLE})
    requests, faults = [], []
    with browser.new_page(viewport={"width": width, "height": 800}, offline=True) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.goto((tmp_path / "index.html").as_uri())
        said = page.inner_text(".answer")
        assert "Use content_knn with pictures (precomputed)." in said
        assert "keep" in said and "receval refit --model content_knn" in said
        assert page.locator(".customer").count() == 3
        assert page.locator("details[open] > summary").all_inner_texts() == ["Encoders by model"]
        cut = (
            "[...document.querySelectorAll('.scroll')].some(x => x.scrollWidth > x.clientWidth + 1)"
        )
        assert width < 1280 or not page.evaluate(cut)
        box = page.locator(".answer").bounding_box()
        assert box["y"] + box["height"] < 640
        assert page.locator("tr.choice").count() == 1
        assert set(page.locator(".card figcaption").all_text_contents()) == {TITLE}
        assert page.title() == "Results on local"
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 3 + 3 * 5 + 3 * 10 and all(widths)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not faults
    assert [url for url in requests if not url.startswith("data:")] == [
        (tmp_path / "index.html").as_uri()
    ]
