"""Projects as a user makes them, and small shops to put in them."""

import gzip
import json
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from pipeline.project import scaffold
from pipeline.project.config import merged
from tests.checkpoints import picture, sound

REPOSITORY = Path(__file__).parents[1]
WORDS = ["red mug", "blue lamp", "green boot", "black chair"]


def write_shop(folder, users=60, items=48):
    """Two tables and a folder of pictures. Each user mostly buys one of four kinds."""
    random = np.random.default_rng(0)
    (folder / "photos").mkdir(parents=True)
    for item in range(items):
        (folder / "photos" / f"{item}.png").write_bytes(picture(item))
    pd.DataFrame(
        {
            "item_id": [f"{item:03}" for item in range(items)],
            "title": [f"Thing {item}" for item in range(items)],
            "description": [f"{WORDS[item % 4]} {'ab' * (item // 4)}" for item in range(items)],
            "image": [f"photos/{item}.png" for item in range(items)],
        }
    ).to_csv(folder / "items.csv", index=False)
    rows = []
    for user in range(users):
        appeal = 3 * (np.arange(items) % 4 == user % 4) + random.gumbel(size=items)
        for item in np.argsort(-appeal)[:10]:
            rows.append([f"u{user}", f"{item:03}", random.integers(1, 6), random.integers(10**9)])
    columns = ["user_id", "item_id", "rating", "timestamp"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "interactions.csv", index=False)
    tables = {name: str(folder / f"{name}.csv") for name in ("interactions", "items")}
    return {"name": "local", **tables}


def serve_amazon(server, tmp_path):
    rows = pd.read_csv(write_shop(tmp_path / "shop")["interactions"], dtype={"item_id": str})
    rows.columns = ["reviewerID", "asin", "overall", "unixReviewTime"]
    reviews = [json.dumps({**row, "helpful": [0, 1]}) for row in rows.to_dict("records")]
    products = [
        repr({"asin": f"{i:03}", "imUrl": f"{server.url}/{i}.jpg", "description": WORDS[i % 4]})
        for i in range(60)
    ]
    for name, lines in (("reviews_Baby_5", reviews), ("meta_Baby", products)):
        server.files[f"/{name}.json.gz"] = gzip.compress("\n".join(lines).encode())
    server.files |= {f"/{i}.jpg": picture(i, format="JPEG") for i in range(60)}


def write_kinds(folder, items=48):
    """Features that reveal the shop's kinds, as a matrix."""
    jitter = 0.05 * np.random.default_rng(0).random((items, 4))
    np.save(folder / "kinds.npy", np.eye(4)[np.arange(items) % 4] + jitter)
    return str(folder / "kinds.npy")


class Project:
    def __init__(self, folder, **params):
        self.folder = folder
        if not (folder / "dvc.yaml").exists():
            scaffold.create(folder)
            params = {"seeds": 1, "protocol": "default"} | params
        if params:
            self.set(**params)

    def set(self, **params):
        path, yaml = self.folder / "params.yaml", YAML(typ="safe")
        yaml.dump(merged(yaml.load(path), params), path)

    def environment(self):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        identity = {
            f"GIT_{role}_{field}": "tests"
            for role in ("AUTHOR", "COMMITTER")
            for field in ("NAME", "EMAIL")
        }
        return {**os.environ, **identity, "PATH": path, "PYTHONPATH": str(REPOSITORY)}

    def run(self, *command, fails=False):
        result = subprocess.run(
            command, cwd=self.folder, env=self.environment(), capture_output=True, text=True
        )
        output = result.stdout + result.stderr
        assert bool(result.returncode) == fails, output
        assert "Traceback" not in output, output
        return output

    def dvc(self, *arguments):
        """The stages that really ran."""
        return set(re.findall(r"Running stage '(.+?)'", self.run("dvc", *arguments)))

    def commit(self):
        self.run("git", "add", "-u")
        self.run("git", "add", "dvc.lock", "metrics.json", "gains.json", "answer.json")
        self.run("git", "commit", "-m", "Baseline")

    def run_stages(self, monkeypatch, until="report"):
        """dvc.yaml's commands in this process, which spares each stage its imports."""
        from pipeline import cli

        monkeypatch.chdir(self.folder)
        yaml = YAML(typ="safe")
        params = yaml.load(self.folder / "params.yaml")
        for name, stage in yaml.load(self.folder / "dvc.yaml")["stages"].items():
            for item in params[stage["foreach"].strip("${}")] if "do" in stage else [""]:
                command = re.sub(r"\$\{(item|key)\}", item, stage.get("do", stage)["cmd"])
                word, *arguments = command.partition(" stage ")[2].split()
                cli.stage(word, arguments)
            if name == until:
                break

    def repro(self, monkeypatch, *targets):
        """DVC decides what runs, and the commands run in this process. Gives those that did."""
        from dvc.repo import Repo

        from pipeline import cli

        def run_here(stage, **_):
            word, *arguments = stage.cmd.partition(" stage ")[2].split()
            cli.stage(word, arguments)
            ran.add(stage.name)

        ran = set()
        logging.getLogger("dvc").setLevel(logging.CRITICAL)  # It keeps an earlier test's stream.
        monkeypatch.chdir(self.folder)
        monkeypatch.setattr("dvc.stage.run.cmd_run", run_here)
        with Repo() as repository, monkeypatch.context() as patch:
            # Writing dvc.lock after each stage would take a third of the time.
            patch.setattr("dvc.stage.Stage.dump", lambda *_, **__: None)
            if stages := repository.reproduce(list(targets) or None, run_cache=False):
                stages[0].dvcfile.dump_stages(stages, update_pipeline=False)
        return ran - {"check"}

    def json(self, path):
        return json.loads((self.folder / path).read_text())

    def table(self, path):
        return pd.read_parquet(self.folder / path)


def add_columns(dataset, **columns):
    items = pd.read_csv(dataset["items"], dtype=str)
    items.assign(**columns).to_csv(dataset["items"], index=False)


def write_sounds(folder, items=48):
    """The pitch reveals the shop's kinds. Gives the column that names the files."""
    (folder / "sounds").mkdir()
    names = [f"sounds/{i}.{('wav', 'flac', 'mp3')[i % 3]}" for i in range(items)]
    for item, name in enumerate(names):
        pitch, rate = 200 * 2 ** (item % 4) + item, (16_000, 44_100)[item // 4 % 2]
        (folder / name).write_bytes(sound(pitch, rate=rate, format=name.split(".")[1]))
    return names
