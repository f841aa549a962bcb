"""Reports are passed around, so no file under report/ names a customer."""

import json

import pandas as pd
import pytest

from pipeline import cli
from pipeline.datasets.masking import masked_message
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.studies.grid import Grid
from pipeline.studies.sweep import sweep
from tests.projects import Project, write_shop
from tests.test_exports import shop

SPELLINGS = ["kim{}@mail.example", "KD-77{}"]


def project_with_tills(folder, spelling):
    """Three users own most rows, which earns a warning, and two are listed as guests."""
    dataset = write_shop(folder / "shop")
    rows = pd.read_csv(dataset["interactions"], dtype=str)
    number = rows["user_id"].str[1:].astype(int)
    rows["user_id"] = number.where(number < 20, 20 + number % 3).map(spelling.format)
    rows.to_csv(dataset["interactions"], index=False)
    project = Project(
        folder / "p",
        dataset=dataset | {"guests": [spelling.format(n) for n in (5, 6)], "min_interactions": 0},
        protocol="default",
        extractor={"visual": "none", "textual": "none"},
        models=["pop"],
        ratings={"algorithms": ["mean"]},
    )
    return project, set(rows["user_id"])


def leaks(folder, customers):
    files = [x for x in folder.rglob("*") if x.is_file()]
    assert files
    return {(x.name, id) for x in files for id in customers if id in f"{x} {x.read_text()}"}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.slow
def test_no_file_of_the_report_names_a_customer(tmp_path, monkeypatch, capsys, spelling):
    project, customers = project_with_tills(tmp_path, spelling)
    project.run_stages(monkeypatch)
    assert not leaks(paths.REPORT, customers)
    page = (paths.REPORT / "index.html").read_text()
    assert "a few users" in page and "guests (**" in page
    assert (paths.RATINGS_REPORT / "index.html").exists()

    capsys.readouterr()
    cli.check()
    assert f"'{spelling.format(0)}'" in capsys.readouterr().out

    # As the second release stored it.
    summary = project.json(paths.SUMMARY)
    del summary["item_changes"]
    account = project.json("data/prepared/account.json")
    summary |= {"notes": account["notes"], "roles": account["roles"]}
    for role in summary["roles"]:
        del role["use"]
    summary["removed"][0]["step"] = f"guests ({spelling.format(5)}, Guest)"
    paths.SUMMARY.write_text(json.dumps(summary))
    cli.stage("report")
    assert not leaks(paths.REPORT, customers)
    assert pd.read_csv("report/tables/filters.csv")["step"][1].endswith("*, Guest)")


@pytest.mark.slow
def test_a_sweep_names_no_customer_in_its_page_or_its_logs(tmp_path, monkeypatch):
    project, customers = project_with_tills(tmp_path, "KD77x{}")
    project.set(ratings={"algorithms": []})
    monkeypatch.chdir(project.folder)
    for name, value in project.environment().items():
        monkeypatch.setenv(name, value)
    project.run("git", "add", ".")
    project.run("git", "commit", "-m", "Start")
    grid = Grid().with_flags(fixed={}, varied={"dataset.guests": ["[KD77x7]"]})
    sweep(grid, paths.REPORT / "sweep", results=paths.REPORT / "sweep" / "results.csv")
    assert "a few users" in next(paths.REPORT.glob("sweep/logs/*")).read_text()
    assert not leaks(paths.REPORT, customers)


@pytest.mark.parametrize(
    "orders",
    [
        "User ID,Customer ID,SKU\nkim1,o'kim,x\nkim1,kim3,y\n",
        "kim1,x\nkim2,y\n",
        "user,item,rating\na,x,kim@mail.example\n",
    ],
)
def test_the_cause_of_a_failure_names_no_customer(tmp_path, orders):
    with pytest.raises(UserError, match="kim") as error:
        shop(tmp_path, orders)
    assert "kim" not in masked_message(str(error.value))


def test_other_words_stay():
    text = "Running stage 'train@pop'. ndcg@20 is 3.5. Warning: the only items are 'a', 'b'."
    assert masked_message(text) == text
    assert masked_message("Warning: no user id ever repeats, so 'ab', \"o'c\" may") == (
        "Warning: no user id ever repeats, so '**', \"*'*\" may"
    )
