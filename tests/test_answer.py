"""The probe, the choice and answer.json."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from pipeline import api, cli
from pipeline.evaluation.evidence import Ranks
from pipeline.evaluation.probe.probe import Probe
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.project.results import read_run
from pipeline.report.answer import answer
from pipeline.report.reasons import reasons
from pipeline.report.study import Study
from tests.projects import Project

USERS, ITEMS, KINDS = 500, 400, 20
RANDOM = np.random.default_rng(0)
REAL = (np.eye(KINDS)[np.arange(ITEMS) % KINDS] + 0.1 * RANDOM.random((ITEMS, KINDS))).astype("f")
NOISE = RANDOM.standard_normal((ITEMS, KINDS), np.float32)
# Histories are so short that content helps with known items too.
ROWS = pd.DataFrame(
    [
        (f"u{user}", str(KINDS * place + user % KINDS))
        for user in range(USERS)
        for place in RANDOM.choice(ITEMS // KINDS, 5, replace=False)
    ],
    columns=["user_id", "item_id"],
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answer")
    ROWS.to_csv(folder / "rows.csv", index=False)
    extractor = {}
    for modality, x in {"visual": NOISE, "textual": REAL}.items():
        np.save(file := folder / f"{modality}.npy", x)
        extractor |= {modality: "precomputed", f"{modality}_file": str(file)}
    project = Project(
        folder / "p",
        dataset={"name": "local", "interactions": str(folder / "rows.csv"), "min_interactions": 0},
        extractor=extractor,
        models=["pop", "itemknn", "bprmf", "content_knn", "blend"],
        training={"epochs": 3},
        seeds=3,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECEVAL_CACHE", str(folder / "cache"))
        project.run_stages(patch)
    return project


@pytest.mark.slow
def test_the_choice_keeps_the_real_modality_and_drops_the_noise(project):
    answer = project.json("answer.json")
    verdicts = {
        m: [x["verdict"] for x in worth.values()] for m, worth in answer["modalities"].items()
    }
    assert verdicts == {"visual": ["no detectable difference"] * 2, "textual": ["better"] * 2}
    assert answer["choice"]["modalities"] == ["textual"]
    assert answer["choice"]["model"] in ("content_knn", "blend")
    assert answer["models"]["pop"]["verdict"] == answer["models"]["bprmf"]["verdict"] == "worse"
    gain = project.json("gains.json")["textual"]["new_items"]["difference"]
    assert gain == pytest.approx(answer["modalities"]["textual"]["new_items"]["difference"])
    assert list(project.json("metrics.json")) == list(answer["models"])


def test_the_answer_the_report_compare_and_the_api_agree(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    answer, board = project.json("answer.json"), pd.read_csv("report/tables/leaderboard.csv")
    chosen, expected = answer["choice"]["name"], answer["models"]["itemknn"]
    assert board.set_index("model")["against the choice"]["itemknn"] == expected["verdict"]
    for sides in ([chosen, "itemknn"], [f"workspace:{chosen}", "workspace:itemknn"]):
        output = CliRunner().invoke(cli.app, ["compare", *sides, "--json"], catch_exceptions=False)
        assert expected.items() <= json.loads(output.stdout)["models"]["itemknn"].items()
    a, b, c = (api.load(f"data/runs/{x}/model.safetensors") for x in (chosen, "itemknn", "bprmf"))
    test = project.table("data/split/test.parquet")
    assert api.compare(a, b, test) == expected
    assert api.compare(a, c, test)["verdict"] == "needs more seeds"
    stored = project.table("data/per_user.parquet").query("model == 'itemknn'").set_index("user_id")
    pd.testing.assert_frame_equal(api.evaluate(b, test, per_user=True), stored.iloc[:, 2:])


def test_the_answer_is_short_and_says_what_to_keep(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    study = Study([read_run()])
    said = answer(study)
    gain = project.json("answer.json")["modalities"]["textual"]["new_items"]["difference"]
    assert [(x["content"], x["for new items"], x["verdict"]) for x in said.rows] == [
        ("pictures", "within noise", "drop"),
        ("text", f"{gain:+.2f}", "keep"),
    ]
    assert len(said.as_text().split()) <= 80
    assert reasons(study)[-1].command == "dvc exp run --temp -S split.method=cold_items"


def test_each_model_stands_once_and_no_timing_changes_the_choice(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    run = read_run()
    assert run.standing() == ["itemknn", "bprmf", "content_knn/textual", "blend/textual"]
    run.summary.extractors["textual"]["seconds"] = 1e6
    assert Study([run]).choice.name == project.json("answer.json")["choice"]["name"]


def test_api_compare_takes_a_fit_for_each_seed():
    parts = api.split(ROWS)
    fits = [api.fit(parts["train"], "random", seed=seed) for seed in range(3)]
    neighbours = api.fit(parts["train"], "itemknn")
    assert api.compare(fits, neighbours, parts["test"])["verdict"] == "better"
    with pytest.raises(UserError, match="takes fitted models"):
        api.compare("pop", neighbours, parts["test"])


def probe(**options):
    made = Probe(ROWS, "ndcg@20", **options)
    for name, x in {"real": REAL, "again": REAL[:, ::-1], "constant": 0 * REAL + 1}.items():
        made.show(name, x[made.items.astype(int)])
    return made


def test_a_copy_of_a_modality_adds_nothing():
    made = probe()
    assert made.worth("again").new_items.verdict == "better"
    assert {x.verdict for x in made.worth("again", ("real",))} == {"no detectable difference"}
    assert "better" not in {x.verdict for x in made.worth("constant")}


def test_the_probe_reads_no_test_row(project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project.folder, tmp_path / "p"))
    ROWS.assign(user_id="u0").to_parquet("data/split/test.parquet")
    paths.PROBE.unlink()
    cli.stage("probe")
    assert json.loads(paths.PROBE.read_text()) == project.json("data/probe.json")


def test_a_sample_for_the_probe_holds_the_most_taken_items():
    items = probe(most_items=100).items
    counts = ROWS["item_id"].value_counts()
    assert len(items) == 100
    assert counts[items].min() >= counts.drop(items).max()


@pytest.mark.slow
def test_every_model_is_validated_on_the_same_sample_of_users(project, tmp_path, monkeypatch):
    copy = Project(shutil.copytree(project.folder, tmp_path / "p"))
    copy.set(models=["pop", "content_knn"], training={"validation_users": 50})
    copy.run_stages(monkeypatch)
    users = [Ranks.read(paths.validation_ranks(x)).rows["user_id"] for x in ("pop", "content_knn")]
    assert users[0].equals(users[1]) and users[0].nunique() == 50
