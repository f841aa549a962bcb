"""sweep, compare, screen and the plots, through DVC itself."""

import json
import re
import shutil
import subprocess

import pandas as pd
import pytest
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.messages.errors import UserError
from tests.projects import Project, write_kinds, write_shop

pytestmark = pytest.mark.slow

SWEEP = [
    "receval",
    "sweep",
    "--textual",
    "precomputed,sbret,e5,noise",
    "-S",
    "split.method=cold_items",
]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder / "cache"))
        project = Project(
            folder / "p",
            dataset=write_shop(folder / "shop", 200, 160) | {"min_interactions": 0},
            extractor={
                "visual": "none",
                "textual": "precomputed",
                "textual_file": write_kinds(folder, 160),
            },
            extractors={"e5": {"checkpoint": str(folder / "shop")}},
            models=["pop", "content_knn"],
        )
        project.dvc("repro")
        project.commit()
        project.set(seed=5)
        before = contents(project)
        project.output = project.run(*SWEEP, fails=True)
        assert contents(project) == before
    project.names = re.findall(r"done, as (\S+)", project.output)
    return project


def contents(project):
    files = [
        project.folder / name
        for name in ("params.yaml", "dvc.lock", "metrics.json", "report/index.html")
    ]
    files += [file for file in (project.folder / "data").rglob("*") if file.is_file()]
    return {file: file.read_bytes() for file in files}, project.run("git", "status", "--porcelain")


@pytest.fixture
def receval(swept, monkeypatch):
    monkeypatch.chdir(swept.folder)
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_a_sweep_goes_on_past_a_failed_cell_and_names_it(swept):
    assert "2 of 4 cells failed: extractor.textual=sbret; extractor.textual=e5" in swept.output
    page = (swept.folder / "report/sweep/index.html").read_text()
    assert "is no textual extractor" in page and "cannot be had" in page and "<td>keep</td>" in page
    gains = pd.read_csv(swept.folder / "report/sweep/tables/gains.csv")
    assert gains[["extractor", "control", "model", "verdict"]].to_numpy().tolist() == [
        ["precomputed", "noise", "content_knn", "better"]
    ]


def test_slices_do_not_show_scores_that_are_chance(swept):
    slices = pd.read_csv(swept.folder / "report/sweep/tables/slices.csv")
    assert slices["pop"].eq("cannot score unseen items").all() and slices["content_knn"].gt(0).all()


def test_a_sweep_resumes(swept):
    mended = [word.replace("sbret,e5,", "") for word in SWEEP]
    assert re.findall(r"done before, as (\S+)", swept.run(*mended)) == swept.names


def test_the_experiments_fit_a_screen(swept, receval):
    rows = {x["name"]: x for x in json.loads(receval("experiments", "--json"))}
    assert list(rows)[:2] == ["workspace", "HEAD"] and set(list(rows)[2:]) == set(swept.names)
    assert rows["workspace"]["changes"] == {} and rows["HEAD"]["changes"] == {"seed": None}
    assert rows[swept.names[1]]["changes"]["extractor.textual"] == "noise"
    assert rows["HEAD"]["test"] == swept.json("metrics.json")[rows["HEAD"]["model"]]["ndcg@20"]
    assert max(map(len, receval("experiments").splitlines())) <= 100


def test_compare(swept, receval):
    real, noise = swept.names
    models = json.loads(receval("compare", noise, real, "--json"))["models"]
    assert models["pop"]["verdict"] == "cannot score unseen items"
    row = models["content_knn"]
    assert row["verdict"] == "better"
    assert 0 < row["low"] < row["difference"] == pytest.approx(row["b"] - row["a"])
    assert re.search(r"content_knn .* worse", receval("compare", real, noise))
    same = json.loads(receval("compare", "HEAD", "workspace", "--metric", "hr@20", "--json"))
    assert same["models"]["pop"]["identical"]
    assert same["models"]["pop"]["a"] == pytest.approx(
        swept.json("metrics.json")["pop"]["hr@20"], abs=1e-5
    )


def test_compare_refuses_clearly(swept, receval):
    for words, message in (
        (["HEAD", swept.names[0]], "different splits"),
        (["nothing"], "no experiment or git revision"),
        (["HEAD~1"], "not on this machine"),
        (["--metric", "mrr@3"], "no per-user mrr@3. It has: recall@20"),
    ):
        with pytest.raises(UserError, match=message):
            receval("compare", *words)


def test_dvc_plots(swept):
    swept.run("dvc", "plots", "show")
    assert "curves/content_knn.csv" in (swept.folder / "dvc_plots/index.html").read_text()
    plots = json.loads(swept.run("dvc", "plots", "diff", "--json", "HEAD", swept.names[0]))
    assert "errors" not in plots
    points = plots["data"]["data/plots/leaderboard.csv"][0]["content"]["data"]["values"]
    assert len({(point["rev"], point["model"]) for point in points}) == 4


def test_screen_ranks_real_features_above_noise(swept, tmp_path):
    copy = Project(shutil.copytree(swept.folder, tmp_path / "p"), split={"method": "cold_items"})
    command = ["receval", "screen", "--textual", "precomputed", "--json"]
    command += ["--visual", "noise", "--sample", "120"]
    output = subprocess.check_output(command, cwd=copy.folder, env=copy.environment())
    assert json.loads(output)["items"] == 120
    rows = [row for row in json.loads(output)["extractors"] if row["modality"] == "textual"]
    assert [(row["extractor"], row["new_items"]["verdict"]) for row in rows] == [
        ("precomputed", "better")
    ]


def test_grids(receval):
    *paper, total = receval("sweep", "--preset", "paper", "--dry-run").splitlines()
    assert len(set(paper)) == 5 * 5 * 5 and all("protocol=paper" in cell for cell in paper)
    assert f"need {5 * 7 + 125 * 6} distinct fits" in total
    narrowed = ["--datasets", "baby", "--vary", "extractor.batch_size=8", "--dry-run"]
    assert len(receval("sweep", "--preset", "paper", *narrowed).splitlines()[:-1]) == 5
    assert receval("sweep", "--controls", "--dry-run").splitlines()[:-1] == [
        "extractor.visual=none extractor.textual=precomputed",
        "extractor.visual=none extractor.textual=noise",
    ]
