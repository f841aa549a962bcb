"""From a study's file to the tables of a paper, through DVC itself. The shops are synthetic."""

import re
import shutil
import subprocess

import pandas as pd
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.messages.errors import UserError
from tests.projects import Project, write_kinds, write_shop

SWEEP = ["receval", "sweep", "studies/two.yaml"]
TABLE = {
    "rows": ["model", "Encoder"],
    "columns": ["Dataset"],
    "metrics": ["recall@20", "ndcg@20"],
    "baseline": "pop",
    "labels": {"content_knn": "Ours & 100%"},
    "decimals": 1,
}


def write_study(project, study):
    (project.folder / "studies").mkdir(exist_ok=True)
    YAML().dump(study, project.folder / "studies/two.yaml")


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    """It has never run `dvc repro`."""
    folder = tmp_path_factory.mktemp("studied")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder / "cache"))
        project = Project(folder / "p")
        shops = {"Big": write_shop(folder / "big", 200, 160), "Small": write_shop(folder / "small")}
        project.study = {
            "fixed": {
                "seeds": 2,
                "models": ["pop", "bprmf", "content_knn"],
                "extractor.visual": "none",
                "training": {"epochs": 1},
            },
            "axes": {
                "Dataset": {name: {"dataset": x} for name, x in shops.items()},
                "Encoder": {"Words": {"extractor.textual": "tfidf"}},
            },
            "tables": {"main": TABLE},
        }
        project.study["axes"]["Encoder"]["None"] = {"extractor.textual": "none"}
        write_study(project, project.study)
        project.output = project.run(*SWEEP)
        project.tables = project.folder / "report/two/tables"
        yield project


def fitted(project):
    """By cell, the models whose stage really ran."""
    logs = (project.folder / "report/two/logs").iterdir()
    return {
        log.stem[6:-9]: set(re.findall(r"Running stage 'train@(\w+)'", log.read_text()))
        for log in logs
    }


@pytest.mark.slow
def test_the_table_holds_the_means_of_the_seeds_and_an_empty_place(studied):
    seeds = pd.read_csv(studied.folder / "studies/two.csv", keep_default_na=False)
    assert list(seeds)[:4] == ["Dataset", "Encoder", "model", "seed"] and len(seeds) == 2 * 5 * 2
    own = seeds.query("Dataset == 'Big' and Encoder == 'Words' and model == 'bprmf'")["recall@20"]
    text = (studied.tables / "main.tex").read_text()
    rows = {tuple(x.split(" & ")[:2]): x for x in text.splitlines()}
    assert f"{own.mean():.1f}{{\\scriptsize$\\pm${own.std():.1f}}}" in rows["BPRMF", "--"]
    assert r"\circ\ddagger" in rows["BPRMF", "--"]
    assert r"\uparrow" in rows[r"Ours \& 100\%", "Words"]
    assert rows[r"Ours \& 100\%", "None"].count("--") == 4
    assert text.count(r"\begin{tabular}") == 1 and r"\multicolumn{2}{c}{Small}" in text
    assert "training.epochs = 1" in text and "Holm" in text and "tab:two-main" in text
    assert studied.output.rstrip().endswith("|")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tables_compile_and_fit_the_page(studied, tmp_path):
    tables = "".join(rf"\input{{{x}}}\clearpage" for x in studied.tables.glob("*.tex"))
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{start}{tables}\end{{document}}")
    for _ in range(2):
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True)
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert "multiply defined" not in log and not re.search(r"Overfull \\hbox \(\d\d", log)
    assert "Ours & 100%" in subprocess.check_output(
        ["pdftotext", tmp_path / "paper.pdf", "-"], text=True
    )


@pytest.mark.slow
def test_nothing_is_fitted_twice(studied, tmp_path):
    every = {"pop", "bprmf", "content_knn"}
    first = {"Big-Words": every, "Small-Words": every, "Big-None": set(), "Small-None": set()}
    assert fitted(studied) == first
    project = Project(shutil.copytree(studied.folder, tmp_path / "p"))
    project.run("git", "add", "studies")
    project.run("git", "commit", "-m", "Add the study")
    study = studied.study | {"axes": dict(studied.study["axes"])}
    study["axes"]["Dataset"] = {"Small": study["axes"]["Dataset"]["Small"]}
    kinds = {"extractor.textual": "precomputed", "extractor.textual_file": write_kinds(tmp_path)}
    study["axes"]["Encoder"] = study["axes"]["Encoder"] | {"Kinds": kinds}
    write_study(project, study)
    output = project.run(*SWEEP)
    assert output.count("done before") == 2 and "has the best mean over" in output
    assert fitted(project) == first | {"Small-Kinds": {"content_knn"}}

    project.run("dvc", "exp", "apply", re.search(r"done, as (\S+)", output)[1])
    assert set(project.json("metrics.json")) == every
    assert project.dvc("repro") <= {"check", "ratings", "report"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rows": ["model"]}, "put Encoder in its rows"),
        ({"rows": ["model", "Encoders"]}, "Encoders is no axis"),
        ({"baseline": "lightgnc"}, "neither a listed model"),
        ({"metrics": ["mrr@3"]}, "no cell measures mrr@3"),
    ],
)
def test_a_faulty_table_is_refused_before_anything_runs(tmp_path, monkeypatch, change, cause):
    project = Project(tmp_path / "p")
    monkeypatch.chdir(project.folder)
    encoders = {x: {"extractor.textual": x} for x in ("tfidf", "noise")}
    table = {"rows": ["model", "Encoder"]} | change
    write_study(project, {"axes": {"Encoder": encoders}, "tables": {"main": table}})
    with pytest.raises(UserError, match=cause):
        CliRunner().invoke(app, SWEEP[1:], catch_exceptions=False)
