"""Join a Ray cluster, or start a private one."""

import importlib.metadata
import importlib.util
import logging
import os
import secrets
import site
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from packaging.version import Version

from pipeline.messages.errors import UserError
from pipeline.store.files import cache_folder, write_text

# The first that asks for a token by default.
FIRST_SAFE_RAY = "2.61"


def require_ray() -> None:
    if importlib.util.find_spec("ray") is None:
        raise UserError(
            "cluster.address is set, but Ray is not installed. Install it with "
            "pip install 'multimodal-rec-eval[ray]', or set cluster.address to null."
        )
    if Version(found := importlib.metadata.version("ray")) < Version(FIRST_SAFE_RAY):
        raise UserError(
            f"Ray {found} lets anyone who reaches it run code, without a token. Upgrade it: "
            f"pip install 'ray>={FIRST_SAFE_RAY}'"
        )


@contextmanager
def private_environment() -> Iterator[None]:
    """Nodes that start under it listen on loopback alone, and contact nothing outside."""
    # Without this file in its home, a head asks cloud metadata servers, even with reporting off.
    home = cache_folder() / "ray-home"
    write_text(home / "ray_bootstrap_config.yaml", "provider: {type: local}\n")
    variables = {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "none",  # Or a head would report that reporting is off.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # It binds to loopback, on Linux too.
    }
    with patch.dict(os.environ, variables):
        yield


@cache
def connect(address: str) -> None:
    require_ray()
    if address == "local":
        real_home = {"env_vars": {"HOME": str(Path.home())}}
        with private_environment():
            _init(address, include_dashboard=False, runtime_env=real_home)
    else:
        _init(address)


def _init(address: str, **options: object) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UserError(
            f"The Ray cluster at {address} cannot be joined: {error}\nCheck that it runs and that "
            "this machine is one of its nodes, with its token. Or set cluster.address to null."
        ) from None
