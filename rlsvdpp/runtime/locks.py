"""Locks between jobs, which only save work: every write is atomic without them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def sole_writer(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Keeps parallel jobs from computing the same thing. A killed process frees its lock."""
    from filelock import FileLock, Timeout

    lock = FileLock(path.parent / "locks" / path.stem, fallback_to_soft=False)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2, poll_interval=0.01)
        except Timeout:
            on_wait()
        except OSError:  # Some cluster file systems refuse locks.
            break
    try:
        yield
    finally:
        with suppress(OSError):
            lock.release()
