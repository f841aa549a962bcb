import contextlib
import subprocess
import sys

import psutil
import pytest

from pipeline.ratings.limits import supervise
from tests.nodes import wait_for
from tests.projects import REPOSITORY

# Each child leaves the process group, notes its id and holds 150 MB.
FAMILY = """
import subprocess, sys, time
child = "import os, time; open(f'{os.getpid()}.pid', 'w'); x = b'x' * 15 * 10**7; time.sleep(99)"
for _ in range(3):
    subprocess.Popen([sys.executable, "-c", child], start_new_session=True)
time.sleep(float(sys.argv[1]))
"""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("lifetime", "seconds", "memory", "exceeded"),
    [(99, 3, 9e9, "time limit"), (99, 60, 4e8, "memory limit"), (3, 60, 9e9, None)],
)
@pytest.mark.slow
def test_limits_cover_children_and_none_outlives_the_run(
    tmp_path, lifetime, seconds, memory, exceeded
):
    command = [sys.executable, "-c", FAMILY, str(lifetime)]
    assert supervise(command, tmp_path, {}, seconds, memory).exceeded == exceeded
    children = [int(path.stem) for path in tmp_path.glob("*.pid")]
    assert len(children) == 3
    assert wait_for(lambda: all(map(is_gone, children)), 10)


SEARCH = """
from pipeline.ratings.options import RatingOptions
from pipeline.ratings.runs import run
from tests.test_ratings import planted, splits_of
run(splits_of(planted())[0], "flaml", RatingOptions(budget_seconds=90))
"""


@pytest.mark.slow
def test_a_killed_pipeline_leaves_no_search_running():
    def searches():
        children = (x.as_dict(["cmdline", "num_threads", "pid"]) for x in driver.children())
        with contextlib.suppress(psutil.NoSuchProcess):  # A child may end while it is looked at.
            return [x for x in children if "flaml" in str(x["cmdline"]) and x["num_threads"] > 1]

    driver = psutil.Popen([sys.executable, "-c", SEARCH], cwd=REPOSITORY, stdin=subprocess.DEVNULL)
    [search] = wait_for(searches)
    driver.kill()
    driver.wait()
    assert wait_for(lambda: is_gone(search["pid"]), 20)
