"""The cores and memory that this process may use."""

import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rlsvdpp.runtime.errors import RlsvdppError

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_TOO_SMALL_TO_CHECK = 2**28


def core_count() -> int:
    # joblib.cpu_count takes a tenth of a second to import, and sees only the outermost quota.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def available_memory() -> int:
    import psutil

    used = psutil.Process().memory_info()
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    room = [psutil.virtual_memory().available, *(limit - used.rss for (limit,) in limits)]
    if sys.platform == "linux":
        addresses, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)  # ulimit -v
        if addresses != psutil.RLIM_INFINITY:
            room.append(addresses - used.vms)
    return max(min(room), 0)


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for each cgroup around this process that sets a limit.

    Version 2 has one tree, whose controller is "". No limit is "max" there, and -1 in version 1.
    """
    for line in os.fsdecode(_OWN_GROUPS.read_bytes() if _OWN_GROUPS.exists() else "").splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            for level in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):
                    texts = [(_GROUPS / controller / level / name).read_text() for name in files]
                    if min(numbers := [*map(int, " ".join(texts).split())]) > 0:
                        yield numbers


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs `size` bytes more than is free, before it starts."""
    if size > _TOO_SMALL_TO_CHECK and size > (available := available_memory()):
        raise RlsvdppError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is free. {remedy}"
        )


@contextmanager
def limited_blas(threads: int) -> Iterator[None]:
    """At most `threads` for each BLAS call, in the whole process. A lower limit stays.

    Only a loaded BLAS is limited. SciPy has its own, so models import it with their module.
    """
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    with blas.limit(limits=min([threads, *(each["num_threads"] for each in blas.info())])):
        yield


def exit_with_parent() -> None:
    """A worker's initializer. Without it, a worker whose parent is killed goes on for ever."""
    from multiprocessing import parent_process

    import psutil

    def watch(parent_id: int) -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        os._exit(1)

    if parent := parent_process():
        threading.Thread(target=watch, args=[parent.pid], daemon=True).start()
