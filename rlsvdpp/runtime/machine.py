"""The cores and memory that this process may use."""

import os
from pathlib import Path

from rlsvdpp.runtime.errors import RlsvdppError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_TOO_SMALL_TO_CHECK = 2**28


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def available_memory() -> int:
    import psutil

    available = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return available if limit == "max" else min(available, int(limit))


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs `size` bytes more than is free, before it starts."""
    if size > _TOO_SMALL_TO_CHECK and size > (available := available_memory()):
        raise RlsvdppError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is free. {remedy}"
        )
