"""`receval check`, and the page that takes a new user from spreadsheets to a report."""

import re
from datetime import date

import pandas as pd
import pytest
from ruamel.yaml import YAML

from pipeline.cli import check as preview
from pipeline.messages.errors import UserError
from tests.projects import REPOSITORY, Project, write_shop


@pytest.mark.slow
def test_check_says_what_a_run_then_does(tmp_path, monkeypatch, capsys, checkpoints):
    project = Project(tmp_path / "p")
    shop = project.folder / "shop"
    write_shop(shop)
    rows, items = (pd.read_csv(shop / f"{x}.csv", dtype=str) for x in ("interactions", "items"))
    rows.columns, items.columns = (
        ["Customer ID", "SKU", "Stars", "Date"],
        ["SKU", "Name", "Description", "Photo"],
    )
    pd.concat([rows, rows[:7]]).to_excel(shop / "orders.xlsx", index=False, startrow=2)
    items.to_excel(shop / "products.xlsx", index=False)
    (shop / "photos/3.png").unlink()
    page = (REPOSITORY / "docs/your-own-data.md").read_text()
    project.set(**YAML(typ="safe").load(re.search(r"(?s)```yaml\n(.*?)```", page)[1]))
    tiny = {name: {"checkpoint": checkpoints[name]} for name in ("resnet50", "sbert")}
    project.set(extractors=tiny, models=["pop", "content_knn"])
    monkeypatch.chdir(project.folder)
    preview()
    output = capsys.readouterr().out
    assert [file.name for file in (project.folder / "data").iterdir()] == ["README.md"]
    assert re.search(r"orders.xlsx, sheet Sheet1 +user_id +Customer ID +'u0', 'u1'", output)
    assert "607 rows of 60 users and 48 items" in output and "3.png: no such file" in output
    assert re.search(r"repeated user-item pairs +0 +0 +7", output)

    project.run_stages(monkeypatch)
    sizes = project.json("data/split/split.json")["sizes"][1:]
    assert ", ".join(f"{part['rows']} {part['step']}" for part in sizes) in output
    assert "Thing" in (project.folder / "report/index.html").read_text()


@pytest.mark.slow
def test_shopifys_exports_go_from_init_to_a_report(tmp_path, monkeypatch, checkpoints):
    (project := Project(tmp_path / "p")).set(training={"epochs": 2})
    write_shop(shop := project.folder / "shop")
    rows, items = (pd.read_csv(shop / f"{x}.csv", dtype=str) for x in ("interactions", "items"))
    first = items.set_axis(["Handle", "Title", "Body (HTML)", "Image Src"], axis=1)
    sizes = [
        x.assign(**{"Variant SKU": items["item_id"] + s})
        for x, s in ((first, "S"), (first[["Handle"]], "L"))
    ]
    pd.concat(sizes).sort_index(kind="stable").to_csv(shop / "products_export.csv", index=False)
    lines = {"Name": "#" + rows["user_id"], "Lineitem sku": rows["item_id"] + ["S", "L"] * 300}
    lines["Email"] = (rows["user_id"] + "@mail.example").mask(rows["user_id"].duplicated())
    pd.DataFrame(lines).to_csv(shop / "orders_export.csv", index=False)
    files = {"interactions": "shop/orders_export.csv", "items": "shop/products_export.csv"}
    project.set(dataset={"name": "local", **files})
    project.set(extractors={x: {"checkpoint": checkpoints[x]} for x in ("resnet50", "sbert")})
    project.run_stages(monkeypatch)
    assert project.json("data/split/split.json")["sizes"][0]["rows"] == 600
    report = (project.folder / "report/index.html").read_text()
    assert "Variant SKU" in report and "96 rows give 48 items" in report


def test_check_lists_what_auto_decided(tmp_path, monkeypatch, capsys):
    dataset = write_shop(tmp_path / "shop")
    del dataset["items"]
    project = Project(tmp_path / "p", protocol="auto", dataset=dataset, models=["pop", "vbpr"])
    monkeypatch.chdir(project.folder)
    preview()
    output = " ".join(capsys.readouterr().out.split())
    assert "To override one, set it in params.yaml" in output
    assert re.search(r"split.method: temporal [^.]* 120 rows", output)
    assert "extractor.visual: none None of the log's 48 items has any image" in output
    assert "models: [pop] No modality is left" in output
    assert "The temporal split: 420 train, 60 validation, 120 test" in output

    project.set(split={"test_from": date(1995, 1, 1)})
    preview()
    output = capsys.readouterr().out
    assert "DVC cannot read split.test_from without quotes. Write test_from: '1995-01-01'" in output


def test_check_stops_at_a_wrong_picture_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(Project(tmp_path / "p", dataset=write_shop(tmp_path / "shop")).folder)
    (tmp_path / "shop/photos").rename(tmp_path / "shop/elsewhere")
    with pytest.raises(UserError, match="Paths start at the items file's folder"):
        preview()


def test_check_downloads_nothing(tmp_path, monkeypatch, server, capsys):
    monkeypatch.chdir(
        Project(tmp_path / "p", dataset={"name": "baby", "source": server.url}).folder
    )
    preview()
    assert "is a download" in capsys.readouterr().out and not server.requests
