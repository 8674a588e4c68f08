"""Writes that are whole or absent, whatever stops the process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rlsvdpp.runtime.errors import InputError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only once it is complete."""
    is_stdout = path.exists() and os.path.samestat(path.stat(), os.fstat(1))
    if is_stdout or (path.exists() and not path.is_file()):  # A stream must not be replaced.
        with os.fdopen(os.dup(1), "wb") if is_stdout else path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            yield stream
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def require_file_name(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file's name.")
    if str(path) == "-":
        raise InputError("Give a file's name in place of -, or /dev/stdout for standard output.")


def user_path(name: str | os.PathLike[str]) -> Path:
    """With ~ expanded, which shells leave alone in --save=~/model.npz."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"Expected the name of a file or folder, not {type(name).__name__}.")
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises on an unknown ~name)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode())
