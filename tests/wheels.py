"""The package as users install it, in an environment of its own outside the checkout."""

import os
import shutil
import subprocess
import sysconfig
import venv

from tests.projects import REPOSITORY, Project


class Installed(Project):
    """A project beside a `Wheel`'s environment."""

    def environment(self):
        variables = super().environment()
        del variables["PYTHONPATH"]
        return variables | {
            "PATH": f"{self.folder.parent / 'env/bin'}{os.pathsep}{variables['PATH']}"
        }


class Wheel:
    """Built from a copy of the source, and installed."""

    def __init__(self, folder):
        self.folder = folder
        self.source = folder / "source"
        self.environment = folder / "env"
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / "pipeline", self.source / "pipeline", ignore=ignored)
        for name in ("pyproject.toml", "README.md", ".gitignore"):
            shutil.copy(REPOSITORY / name, self.source)
        # It borrows the dependencies, which are gigabytes, but cannot see the checkout.
        venv.create(self.environment, symlinks=True)
        (packages,) = self.environment.glob("lib/*/site-packages")
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        self.pip("wheel", self.source)
        self.pip("install", "--ignore-installed", *folder.glob("*.whl"))
        # numba checks a cached kernel against its source's content, so the checkout's will do.
        compiled = "pipeline/kernels/cpu/__pycache__"
        (packages / compiled).mkdir(exist_ok=True)
        for file in (REPOSITORY / compiled).glob("*.nb[ic]"):
            shutil.copy(file, packages / compiled)

    def pip(self, *words):
        options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
        self._run("python", "-m", "pip", *words, *options)

    def project(self, name, **params):
        self._run("receval", "init", name)
        return Installed(self.folder / name, **params)

    def _run(self, program, *words):
        subprocess.run([self.environment / "bin" / program, *words], check=True, cwd=self.folder)
