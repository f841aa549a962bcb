"""Follow a page of the manual as its reader would."""

import re
import shlex
import subprocess

import httpx
import pandas as pd
from ruamel.yaml import YAML

from tests.projects import REPOSITORY, write_shop


def write_exports(shop):
    """The files that the shop's walk describes."""
    write_shop(shop)
    rows, items = (pd.read_csv(shop / f"{x}.csv", dtype=str) for x in ("interactions", "items"))
    rows = rows.drop(columns="rating").set_axis(["Customer ID", "SKU", "Date"], axis=1)
    rows.to_excel(shop / "orders.xlsx", index=False)
    items.columns = ["SKU", "Name", "Description", "Photo"]
    items.to_excel(shop / "products.xlsx", index=False)


def walk(project, page, start):
    """From the heading `start` on. Gives each command's output."""
    text, outputs = (REPOSITORY / "docs" / page).read_text().partition(start)[2], {}
    for before, kind, block in re.findall(r"(?s)(.*?)```(\w+)\n(.*?)```", text):
        if saved := re.findall(r"Save this one as\s`(\S+)`", before):
            (file := project.folder / saved[-1]).parent.mkdir()
            file.write_text(block)
        elif kind == "yaml":
            project.set(**YAML(typ="safe").load(block))
        elif kind == "latex":
            outputs["latex"] = (project.folder / re.search(r"\{(.*)\}", block)[1]).read_text()
        else:
            for line in block.splitlines():
                is_server = line == "receval serve"
                outputs[line] = ask(project, text) if is_server else project.run(*shlex.split(line))
    return outputs


def ask(project, text):
    options = {"cwd": project.folder, "env": project.environment(), "stdout": subprocess.PIPE}
    with subprocess.Popen(["receval", "serve", "--port", "0"], text=True, **options) as server:
        try:
            address = server.stdout.readline().split()[-1]
            route = re.search(r"`(/recommend\S+)`", text)[1]
            return httpx.get(address + route, trust_env=False, timeout=60).json()
        finally:
            server.kill()


def walk_the_shop(project, checkpoints):
    write_exports(project.folder / "shop")
    tiny = {name: {"checkpoint": checkpoints[name]} for name in ("resnet50", "sbert")}
    project.set(extractors=tiny, models=["pop", "blend"])
    outputs = walk(project, "your-own-data.md", "## 2.")
    assert "600 rows of 60 users" in outputs["receval check"]
    assert "split.method: temporal" in outputs["receval check"]
    assert project.json("data/split/split.json")["method"] == "temporal"
    assert "Use blend" in outputs["dvc repro"] and "\r" not in outputs["dvc repro"]
    assert "Added 0 rows" in outputs["receval update"]
    served = outputs["receval serve"]
    assert served["source"] == "personal" and len(served["items"]) == 5
    # Few items of this customer's kind are left, so chance would list less than one.
    assert sum(int(x["item_id"]) % 4 == 1 for x in served["items"]) >= 3
