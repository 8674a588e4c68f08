"""Writes that are whole or absent, whatever stops the process."""

import io
import os
import platform
import re
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from errno import EACCES
from pathlib import Path
from typing import BinaryIO

from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.text import inert_lines

# Process ids mean something only on one host, and in one container.
_PID_NAMESPACE = Path(os.path.realpath("/proc/self/ns/pid")).name
_HOST = zlib.crc32(f"{platform.node()} {_PID_NAMESPACE}".encode())
_PARTIAL = re.compile(r"\.rlsvdpp-(\d+)-(\d+)-\w+\.partial")
_SECONDS_TO_ABANDON = 24 * 3600


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only once it is complete, and keeps its mode."""
    if _is_stream(path):
        with os.fdopen(os.dup(1), "wb") if _same_file(path, 1) else path.open("wb") as stream:
            if not stream.isatty():
                yield stream
                return
            yield (held := io.BytesIO())
            stream.write(inert_lines(held.getvalue().decode(errors="replace")).encode())
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path.parent)
    partial = path.with_name(f".rlsvdpp-{_HOST}-{os.getpid()}-{os.urandom(6).hex()}.partial")
    try:
        old = _replaceable(path)
        mode = old.st_mode & 0o777 if old else 0o666
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if old:
                with suppress(OSError, AttributeError):  # Windows has no chown.
                    os.chown(partial, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
                with suppress(OSError):  # Only gives back what the umask took.
                    partial.chmod(mode)
            yield stream
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def require_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that could not be written, or that would replace one of `inputs`.

    An input may be a folder, which stands for the files in it, or - for standard input.
    """
    target = Path(os.path.realpath(path))  # Unlike the system, this passes through missing/..
    try:
        require_file_name(target if target.is_dir() else path)
        if _is_stream(path) and not path.is_file():
            return
        places = [target, *target.parents] if target.exists() else [target]
        for source in inputs:
            real = 0 if str(source) == "-" else Path(os.path.realpath(source))
            if any(place == real or _same_file(place, real) for place in places):
                raise InputError(f"Writing {path} would replace {source}, which is an input.")
        if not _is_stream(path):
            _replaceable(target)
            tempfile.TemporaryFile(dir=next(filter(Path.exists, target.parents))).close()
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error


def _same_file(path: Path, other: Path | int) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.stat(other))  # noqa: PTH116 (or a descriptor)
    return False


def _is_stream(path: Path) -> bool:
    """A device, a pipe or standard output must be written to, and not replaced."""
    return _same_file(path, 1) or (path.exists() and not path.is_file())


def _replaceable(path: Path) -> os.stat_result | None:
    """The status of the file at `path`, if there is one. A rename would ignore its mode."""
    with suppress(FileNotFoundError):
        if (status := path.stat()).st_mode & 0o222 and os.access(path, os.W_OK):
            return status
        raise OSError(EACCES, "The file is read-only")
    return None


def _remove_abandoned(folder: Path) -> None:
    """Delete what killed writers left: at once on this host, and after a day on any other."""
    for partial in folder.glob(".rlsvdpp-*.partial"):
        if writer := _PARTIAL.fullmatch(partial.name):
            from psutil import pid_exists

            dead = int(writer[1]) == _HOST and not pid_exists(int(writer[2]))
            with suppress(OSError):
                if dead or time.time() - partial.stat().st_mtime > _SECONDS_TO_ABANDON:
                    partial.unlink()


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
