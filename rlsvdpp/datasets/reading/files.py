"""Opening a path as a table, by what the file holds rather than by its name."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.reading.table import Table
from rlsvdpp.datasets.reading.text import TextTable
from rlsvdpp.datasets.reading.typed import ParquetTable
from rlsvdpp.runtime.errors import InputError

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh9": bz2, b"\xfd7zXZ": lzma}
_UNREADABLE = {
    b"PK\x03\x04": "a workbook or a zip archive. Save the sheet as CSV, or unpack the archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"SQLite format": "a database. Export the ratings as CSV or Parquet",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
}


@contextmanager
def open_table(path: Path, data: DataConfig, needed: tuple[str, ...]) -> Iterator[Table]:
    """The table in a file or pipe. `needed` lists the roles that its columns must fill."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            raw = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            yield _table(name, raw, data, needed, stack)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.{_similar(path)}") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name the file in it.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut off ({error})"
        raise InputError(f"Cannot read {name}: {reason}.") from error
    except UnicodeError as error:
        raise InputError(f"Cannot read {name}: {error}. Check data.encoding.") from error


def _table(
    name: str, raw: Any, data: DataConfig, needed: tuple[str, ...], stack: ExitStack
) -> Table:
    size = raw.seek(0, os.SEEK_END) if raw.seekable() else 0
    if size:
        raw.seek(0)
    stream = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
    for mark, module in _COMPRESSED.items():
        if stream.peek(16).startswith(mark):
            stream = stack.enter_context(module.open(stream))
    start = stream.peek(16)
    for mark, advice in _UNREADABLE.items():
        if start.startswith(mark):
            raise InputError(f"{name} is {advice}.")
    if start.startswith(b"PAR1\x15"):
        return ParquetTable(name, stream if size else io.BytesIO(stream.read()))
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # Excel's "Unicode Text".
    # Bytes that do not decode matter only in the columns that are used.
    text = io.TextIOWrapper(stream, "utf-16" if wide else data.encoding, "surrogateescape")
    stack.callback(text.detach)
    return TextTable(name, text, data, needed, lambda: raw.tell() / size if size else 0.0)


def _similar(path: Path) -> str:
    names = [file.name for file in path.parent.glob("*")]
    nearest = get_close_matches(path.name, names, n=1, cutoff=0.75)
    return f" Did you mean {nearest[0]}?" if nearest else ""
