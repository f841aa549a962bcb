import logging
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pipeline.cli import collect_garbage_rarely
from tests.server import Server

# Test processes run side by side, where more threads only wait for each other.
# test_portability.py checks that the kernels give the same with two.
for library in ("OMP", "NUMBA"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
collect_garbage_rarely()

SHARED = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# The first two compile different kernels, which the others then find in numba's cache.
LONG_FILES = """
    reruns ratings contract dvc cluster sweep install manual faults updates pipeline portability
    auto_protocol blend logs explorer race masking protocols modalities time exports answer options
""".split()  # noqa: SIM905


def pytest_collection_modifyitems(items):
    """The long files go first, so that the test processes finish together."""
    order = {f"test_{name}": position for position, name in enumerate(LONG_FILES)}
    items.sort(key=lambda item: order.get(item.path.stem, len(order)))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECEVAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("DVC_ROOT", raising=False)
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def as_a_fresh_process(monkeypatch):
    """Commands turn the log on, and put their project on the path."""
    logging.getLogger("pipeline").setLevel(logging.NOTSET)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real test data in ../shared/data")
    return SHARED


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    from tests.checkpoints import Checkpoints

    return Checkpoints(tmp_path_factory.mktemp("checkpoints"))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
