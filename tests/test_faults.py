"""Kills, a full disk, a shared or damaged cache and divergence, on real processes."""

import contextlib
import os
import resource
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pipeline.messages.errors import UserError
from pipeline.store.files import write_text
from tests.projects import Project, serve_amazon, write_shop

pytestmark = pytest.mark.slow

NO_CONTENT = {"visual": "none", "textual": "none"}


def kill_when(project, condition):
    """Run `dvc repro`, and kill it with all its children once its output meets the condition."""
    log = project.folder.parent / "killed.log"
    with log.open("wb") as file:
        process = subprocess.Popen(
            ["dvc", "repro"],
            cwd=project.folder,
            env=project.environment() | {"PYTHONUNBUFFERED": "1"},
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    while not condition(output := log.read_text(errors="replace")):
        assert process.poll() is None, output
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return output


def test_kills_in_every_long_stage_change_nothing(tmp_path, monkeypatch, server, checkpoints):
    serve_amazon(server, tmp_path)
    params = {
        "dataset": {"name": "baby", "source": server.url},
        "download": {"allow_private_addresses": True, "workers": 1},
        "extractor": {"textual": "none"},
        "extractors": {"resnet50": {"checkpoint": checkpoints["resnet50"]}},
        "models": ["vbpr"],
        "training": {"epochs": 60, "patience": 0},
        "tuning": {"method": "optuna", "trials": 4},
        "seeds": 2,
    }
    reviews, stalled = "/reviews_Baby_5.json.gz", "/20.jpg"
    server.faults |= {reviews: ["cut", "stall"], stalled: ["stall"]}
    project = Project(tmp_path / "killed", **params)
    kill_when(project, lambda _: len(server.requests[reviews]) == 2)
    kill_when(project, lambda _: server.requests[stalled])
    kill_when(project, lambda output: "resnet50 (visual)" in output)
    kill_when(project, lambda output: output.count("Trial {") >= 2)
    kill_when(project, lambda output: "vbpr: validation" in output)
    project.run("dvc", "repro")
    assert "Range" in server.requests[reviews][2] and len(server.requests[reviews]) == 3
    assert len(server.requests["/19.jpg"]) == 1

    monkeypatch.setenv("RECEVAL_CACHE", str(tmp_path / "another cache"))
    whole = Project(tmp_path / "whole", **params)
    whole.run_stages(monkeypatch, until="evaluate")
    assert project.json("metrics.json") == whole.json("metrics.json")


def test_what_a_killed_writer_left_is_removed(tmp_path):
    (dead := subprocess.Popen(["true"])).wait()
    left, busy = (tmp_path / f".a.{'0' * 32}.{pid}.part" for pid in (dead.pid, os.getpid()))
    left.touch(), busy.touch()
    write_text(tmp_path / "a", "")
    assert not left.exists() and busy.exists()


@pytest.mark.parametrize(
    ("stage", "output", "limit"),
    [
        ("prepare", "prepared/interactions.parquet", 2000),
        ("train ease", "runs/ease/model.safetensors", 15_000),
    ],
)
def test_a_full_disk_gives_a_message_and_keeps_the_old_file(
    tmp_path, monkeypatch, stage, output, limit
):
    """A limit on file size stands in for the disk."""
    project = Project(
        tmp_path / "p", dataset=write_shop(tmp_path / "shop"), extractor=NO_CONTENT, models=["ease"]
    )
    project.run_stages(monkeypatch, until="train")
    before = (file := project.folder / "data" / output).read_bytes()
    result = subprocess.run(
        ["receval", "stage", *stage.split()],
        env=project.environment(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "Free some space" in result.stderr or "disk full" in result.stderr
    assert file.read_bytes() == before and not list(project.folder.rglob("*.part"))


def test_two_experiments_share_a_cache_that_then_decays(
    tmp_path, monkeypatch, checkpoints, own_cache, capsys
):
    dataset, tiny = (
        write_shop(tmp_path / "shop"),
        {"resnet50": {"checkpoint": checkpoints["resnet50"]}},
    )
    projects = [Project(tmp_path / name, dataset=dataset, extractors=tiny) for name in "ab"]
    for project in projects:
        project.run_stages(monkeypatch, until="split")
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda project: project.run("receval", "stage", "extract", "visual"), projects)
        )
    first, second = (project.folder / "data/features/visual.parquet" for project in projects)
    assert first.read_bytes() == second.read_bytes()

    (cache,) = own_cache.glob("v1/features/*.sqlite")
    with contextlib.closing(sqlite3.connect(cache)) as database, database:
        (key,) = database.execute("SELECT key FROM entries").fetchone()
        database.execute("UPDATE entries SET value = zeroblob(length(value)) WHERE key = ?", [key])
    projects[1].run_stages(monkeypatch, until="extract_visual")
    assert "encoded 1 new inputs" in capsys.readouterr().out
    old, new = (np.stack(p.table("data/features/visual.parquet")["embedding"]) for p in projects)
    np.testing.assert_allclose(new, old, atol=1e-4)

    cache.write_bytes(b"not a database" * 100)
    projects[1].run_stages(monkeypatch, until="extract_visual")
    assert "encoded 48 new inputs" in capsys.readouterr().out


def test_a_diverging_model_fails_by_name_and_yields_no_metrics(tmp_path, monkeypatch):
    project = Project(
        tmp_path / "p",
        dataset=write_shop(tmp_path / "shop"),
        extractor=NO_CONTENT,
        models=["pop", "bprmf"],
        model_settings={"bprmf": {"learning_rate": 1e30}},
    )
    with pytest.raises(UserError, match="BPRMF diverged"):
        project.run_stages(monkeypatch)
    assert not (project.folder / "metrics.json").exists()
    assert not (project.folder / "data/runs/bprmf").exists()
