"""The package as users install it, in an environment of its own outside the checkout."""

import json
import os
import shutil
import subprocess
import sysconfig
import venv

from pipeline.project import git
from tests.projects import REPOSITORY, Project, write_kinds, write_shop
from tests.walks import walk_the_shop


class Installed(Project):
    def environment(self):
        variables = super().environment()
        del variables["PYTHONPATH"]
        return variables | {
            "PATH": f"{self.folder.parent / 'env/bin'}{os.pathsep}{variables['PATH']}"
        }


def test_install_run_upgrade_push_and_pull(tmp_path, checkpoints):
    source, environment = tmp_path / "source", tmp_path / "env"
    shutil.copytree(
        REPOSITORY / "pipeline", source / "pipeline", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    # It borrows the dependencies, which are gigabytes, but cannot see the checkout.
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def pip(*words):
        options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
        subprocess.run(
            [environment / "bin/python", "-m", "pip", *words, *options], check=True, cwd=tmp_path
        )

    pip("wheel", source)
    pip("install", "--ignore-installed", *tmp_path.glob("*.whl"))
    # numba checks a cached kernel against its source's content, so the checkout's will do.
    compiled = "pipeline/kernels/cpu/__pycache__"
    for file in (REPOSITORY / compiled).glob("*.nb[ic]"):
        shutil.copy(file, packages / compiled)
    subprocess.run([environment / "bin/receval", "init", "my-shop"], check=True, cwd=tmp_path)
    walk_the_shop(Installed(tmp_path / "my-shop"), checkpoints)

    subprocess.run([environment / "bin/receval", "init", "p"], check=True, cwd=tmp_path)
    project = Installed(
        tmp_path / "p",
        dataset=write_shop(tmp_path / "shop"),
        extractor={
            "visual": "none",
            "textual": "precomputed",
            "textual_file": write_kinds(tmp_path),
        },
        models=["pop", "content_knn"],
    )
    assert str(environment) in project.run("python", "-c", "import pipeline; print(pipeline)")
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

    model = source / "pipeline/models/pop.py"
    model.write_text(model.read_text().replace("torch.tensor(", "-torch.tensor("))
    for words in ("init", "add .", "-c user.name=tests -c user.email= commit -m Upgrade"):
        git(source, *words.split()).check_returncode()
    pip("install", "--force-reinstall", f"git+{source.as_uri()}")
    before = project.json("metrics.json")
    assert project.dvc("repro") == {"check", "content", "train@pop", "evaluate", "report"}
    assert project.json("metrics.json")["pop"] != before["pop"]
    subprocess.run([environment / "bin/receval", "init", "q"], check=True, cwd=tmp_path)
    assert (tmp_path / "q/dvc.yaml").read_bytes() == (project.folder / "dvc.yaml").read_bytes()
