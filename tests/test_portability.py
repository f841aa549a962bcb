import os
import subprocess
import sys

import pytest

from tests.projects import REPOSITORY

pytestmark = pytest.mark.slow


def test_kernels_on_a_processor_without_wide_vectors(tmp_path):
    """The vector width follows the processor, so the narrow one needs a process of its own."""
    generic = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    chosen = "nullcontext and (sparse_product or linear or top_k or edge_dots)"
    command = [sys.executable, "-m", "pytest", "-q", "tests/test_kernels.py", "-k", chosen]
    result = subprocess.run(
        command, cwd=REPOSITORY, env=os.environ | generic, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


EVERY_MODEL_TWICE = """
import numba, torch
from tests import planted
from tests.test_contract import fitted, lists

data = planted.as_data(planted.groups()[0])
for name in planted.MODELS:
    found = set()
    for threads in (1, 2):
        numba.set_num_threads(threads)
        torch.set_num_threads(1)
        found.add(lists(fitted(name, data, epochs=1), data).scores.tobytes())
    assert len(found) == 1, name
"""


def test_the_kernels_give_the_same_bytes_with_two_threads():
    result = subprocess.run(
        [sys.executable, "-c", EVERY_MODEL_TWICE],
        cwd=REPOSITORY,
        env=os.environ | {"NUMBA_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
