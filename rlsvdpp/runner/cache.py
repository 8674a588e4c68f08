"""The work folder's memory: arrays kept under a fingerprint of everything that made them."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rlsvdpp.runtime.archive import DamagedArchiveError, read_arrays
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.progress import notes

Stored = TypeVar("Stored")
_COMPUTING_LAYERS = ("runtime", "datasets", "models", "corrections", "evaluation", "runner")


@cache
def code_version() -> str:
    """A digest of the code behind the results. Unlike a version number, it cannot be forgotten."""
    # Surprise supplies defaults, and NumPy may change its random streams.
    digest = hashlib.sha256(f"{version('scikit-surprise')} {version('numpy')}".encode())
    for layer in _COMPUTING_LAYERS:
        for path in sorted((Path(__file__).parents[1] / layer).rglob("*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def path_for(folder: Path, name: str, *ingredients: Any) -> Path:
    """Each ingredient is an array, or has a repr that says all about it."""
    digest = hashlib.sha256(code_version().encode())
    for each in ingredients:
        is_array = isinstance(each, np.ndarray)
        digest.update(np.ascontiguousarray(each).data if is_array else ascii(each).encode())
        digest.update(b"\0")
    return folder / f"{name}-{digest.hexdigest()[:20]}.npz"


def load(path: Path, build: Callable[[Mapping[str, Array]], Stored]) -> Stored | None:
    """What is stored at `path`, or None where it has to be computed."""
    try:
        return build(read_arrays(path))
    except FileNotFoundError:
        return None
    except (DamagedArchiveError, LookupError, ValueError, TypeError):
        notes.info("%s is damaged, and will be computed again.", path)
        path.unlink(missing_ok=True)
        return None
