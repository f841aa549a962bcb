"""The memory that this process may use. In a container, psutil tells of the host's."""

import re
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
# For each version of cgroups: the limit, the use, and the part of that which is only cache.
_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_inactive_file"),
)


def total_bytes() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _groups())])


def available_bytes() -> int:
    return min([psutil.virtual_memory().available, *(limit - used for limit, used in _groups())])


def _groups() -> list[tuple[int, int]]:
    found = []
    for limit_file, use_file, cache_key in _FILES:
        try:
            limit = int((CGROUPS / limit_file).read_text())
            used = int((CGROUPS / use_file).read_text())
            lines = (CGROUPS / use_file).with_name("memory.stat").read_text().splitlines()
        except (OSError, ValueError):  # There is no such group, or its limit is "max".
            continue
        cache = dict(line.split() for line in lines).get(cache_key, "0")
        found.append((limit, used - int(cache)))
    return found


def is_exhaustion(error: BaseException) -> bool:
    """Each device's allocator says it in its own way."""
    is_said = re.search(r"out of memory|can't allocate memory|not enough memory", str(error))
    return bool(is_said) or type(error).__name__.endswith("MemoryError")
