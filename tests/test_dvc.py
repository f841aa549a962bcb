"""The commands that users type, through DVC itself."""

import json

import pytest

from tests.checkpoints import picture
from tests.projects import Project, write_shop

pytestmark = pytest.mark.slow


def test_a_users_session(tmp_path, checkpoints):
    folder = tmp_path / "project"
    write_shop(folder / "shop")  # Untracked and relative, so experiments' copies lack it.
    project = Project(
        folder,
        dataset={
            "name": "local",
            "interactions": "shop/interactions.csv",
            "items": "shop/items.csv",
        },
        extractor={"textual": "noise"},
        extractors={name: {"checkpoint": checkpoints[name]} for name in ("resnet50", "clip")},
        models=["pop", "vbpr"],
        training={"epochs": 2},
    )
    (folder / "pipeline.py").write_text("raise SystemExit('the script of a user')")
    assert "git add params.yaml dvc.lock metrics.json" in project.run("dvc", "repro")
    assert project.dvc("repro") == {"check"}
    project.commit()
    baseline = project.json("metrics.json")

    def changed_models(*revisions):
        changes = json.loads(project.run("dvc", "metrics", "diff", "--json", *revisions))
        assert all({"old", "new", "diff"} <= set(row) for row in changes["metrics.json"].values())
        return {key.split(".")[0] for key in changes["metrics.json"]}

    ran = project.dvc("exp", "run", "-S", "extractor.visual=clip")
    assert ran == {
        "check",
        "extract_visual",
        "content",
        "probe",
        "train@vbpr",
        "evaluate",
        "report",
    }
    assert changed_models() == {"vbpr"}
    assert "difference" in project.json("gains.json")["visual"]["new_items"]

    assert project.dvc("exp", "run", "-S", "extractor.visual=resnet50") <= {"check", "evaluate"}
    assert project.json("metrics.json") == baseline

    # A queued experiment runs in a temporary copy, as one with --temp does.
    project.run("dvc", "exp", "run", "--queue", "-n", "queued", "-S", "extractor.visual=noise")
    ran = project.dvc("exp", "run", "--run-all")
    assert "extract_visual" in ran
    assert not ran & {"download", "images", "extract_textual", "train@pop"}
    assert changed_models("HEAD", "queued") == {"vbpr"}
    assert project.json("metrics.json") == baseline

    (folder / "shop/photos/5.png").write_bytes(picture(99))
    output = project.run("dvc", "repro")
    assert "resnet50: encoded 1 new" in output
    assert "stage train pop" not in output and "stage extract textual" not in output

    output = project.run("dvc", "exp", "run", "-S", "extractor.visual=clpi", fails=True)
    assert "Valid: resnet50" in output and "stage download" not in output
