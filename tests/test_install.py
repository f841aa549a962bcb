"""The installed package: the shop's walk, a shared project, and an upgrade."""

import json

import pytest

from pipeline.project.tools import git
from tests.projects import write_kinds, write_shop
from tests.walks import walk_the_shop
from tests.wheels import Installed, Wheel

pytestmark = pytest.mark.slow


def test_install_run_upgrade_push_and_pull(tmp_path, checkpoints):
    wheel = Wheel(tmp_path)
    walk_the_shop(wheel.project("my-shop"), checkpoints)

    project = wheel.project(
        "p",
        dataset=write_shop(tmp_path / "shop"),
        extractor={
            "visual": "none",
            "textual": "precomputed",
            "textual_file": write_kinds(tmp_path),
        },
        models=["pop", "content_knn"],
    )
    assert str(wheel.environment) in project.run("python", "-c", "import pipeline; print(pipeline)")
    project.dvc("repro")
    project.run("dvc", "remote", "add", "--default", "folder", str(tmp_path / "remote"))
    project.commit()
    project.run("dvc", "push")
    project.dvc("exp", "run", "--temp", "-n", "noise", "-S", "extractor.textual=noise", "evaluate")
    changes = json.loads(project.run("dvc", "metrics", "diff", "--json", "HEAD", "noise"))
    assert changes["metrics.json"]["content_knn.ndcg@20"]["diff"] < 0

    project.run("git", "clone", ".", str(tmp_path / "clone"))
    clone = Installed(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert clone.dvc("repro") == {"check"}
    assert (clone.folder / "report/index.html").read_bytes() == (
        project.folder / "report/index.html"
    ).read_bytes()

    model = wheel.source / "pipeline/models/pop.py"
    model.write_text(model.read_text().replace("torch.tensor(", "-torch.tensor("))
    for words in ("init", "add .", "-c user.name=tests -c user.email= commit -m Upgrade"):
        git(wheel.source, *words.split()).check_returncode()
    wheel.pip("install", "--force-reinstall", f"git+{wheel.source.as_uri()}")
    before = project.json("metrics.json")
    assert project.dvc("repro") == {"check", "content", "train@pop", "evaluate", "report"}
    assert project.json("metrics.json")["pop"] != before["pop"]
    wheel.project("q")
    assert (tmp_path / "q/dvc.yaml").read_bytes() == (project.folder / "dvc.yaml").read_bytes()
