import os
import subprocess
import sys

from tests.projects import REPOSITORY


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
