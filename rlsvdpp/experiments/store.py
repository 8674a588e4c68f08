"""The work folder's memory: arrays kept under a fingerprint of everything that made them."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rlsvdpp.runtime.archive import DamagedArchiveError, read_arrays
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.progress import notes

Stored = TypeVar("Stored")
_COMPUTING_LAYERS = ("runtime", "datasets", "models", "corrections", "experiments")


@cache
def code_version() -> str:
    """A digest of the code behind the results. Unlike a version number, it cannot be forgotten."""
    # Surprise supplies defaults, and NumPy may change its random streams.
    digest = hashlib.sha256(f"{version('scikit-surprise')} {version('numpy')}".encode())
    for layer in _COMPUTING_LAYERS:
        for path in sorted((Path(__file__).parents[1] / layer).rglob("*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def stored_path(folder: Path, name: str, *ingredients: Any) -> Path:
    fingerprint = hashlib.sha256(msgspec.json.encode([code_version(), *ingredients])).hexdigest()
    return folder / f"{name}-{fingerprint[:20]}.npz"


def recall(path: Path, build: Callable[[Mapping[str, Array]], Stored]) -> Stored | None:
    """What is stored at `path`, or None where it has to be computed."""
    try:
        return build(read_arrays(path))
    except FileNotFoundError:
        return None
    except (DamagedArchiveError, KeyError):
        notes.info("%s is damaged, and will be computed again.", path)
        path.unlink(missing_ok=True)
        return None


@contextmanager
def sole_writer(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Keeps parallel jobs from computing the same thing. A killed process frees its lock."""
    from filelock import FileLock, Timeout

    lock = FileLock(path.parent / "locks" / path.stem)
    Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2, poll_interval=0.01)
        except Timeout:
            on_wait()
    try:
        yield
    finally:
        lock.release()
