"""Stages that run in forks of one helper behave like processes of their own."""

import subprocess
import sys
import time

import psutil
import pytest

from pipeline.project.warm import OWNER, SWITCH
from tests.projects import Project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the helper")

SOURCE = """
import os, time
from pipeline.datasets.sources.base import Source
from pipeline.messages.errors import UserError

class Telling(Source):
    def load(self):
        print(os.getpid(), os.getppid(), os.environ["DVC_STAGE"], flush=True)
        raise UserError("first")
"""


@pytest.mark.slow
def test_stages_share_a_helper_and_nothing_else(tmp_path, monkeypatch):
    project = Project(tmp_path / "p", dataset={"name": "telling"})
    (file := project.folder / "custom_sources/telling.py").parent.mkdir()
    file.write_text(SOURCE)
    project.run_stages(monkeypatch, until="check")
    owner = psutil.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)

    def start(name, **more):
        variables = project.environment() | {OWNER: str(owner.pid), "DVC_STAGE": name} | more
        command = [sys.executable, "-m", "pipeline", "stage", "download"]
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        started = subprocess.Popen(command, env=variables, text=True, **pipes)
        own, parent, seen = started.stdout.readline().split()
        assert seen == name
        return started, int(own), int(parent)

    first, _, helper = start("one")
    assert first.communicate()[1] == "Error: first\n" and first.returncode == 1
    fresh, own, _ = start("alone", **{SWITCH: "1"})
    assert own == fresh.pid and fresh.wait() == 1

    file.write_text(SOURCE.replace('raise UserError("first")', "time.sleep(600)"))
    for is_stage_killed in (False, True):
        started, own, parent = start("two")
        assert parent == helper and own != started.pid
        stage = psutil.Process(own)
        (stage if is_stage_killed else started).kill()
        assert ("lack of memory" in started.communicate(timeout=60)[1]) == is_stage_killed

    started, _, _ = start("three")
    helper = psutil.Process(helper)
    owner.kill()
    assert "was killed" in started.communicate(timeout=60)[1]
    while psutil.wait_procs([helper], 0.1)[1] and helper.status() != psutil.STATUS_ZOMBIE:
        assert helper.create_time() > time.time() - 120
