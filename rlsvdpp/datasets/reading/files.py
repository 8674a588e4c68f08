"""Opening a path as a table, by what the file holds rather than by its name."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from rlsvdpp.datasets.reading import typed
from rlsvdpp.datasets.reading.roles import Job
from rlsvdpp.datasets.reading.table import Table, shown
from rlsvdpp.datasets.reading.text import text_table
from rlsvdpp.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "Path | pd.DataFrame"
_BZIP2 = tuple(b"BZh%d1AY&SY" % level for level in range(1, 10))
_COMPRESSED: dict[Any, Any] = {b"\x1f\x8b": gzip, _BZIP2: bz2, b"\xfd7zXZ": lzma}
_UNREADABLE = {
    b"SQLite format": "a database. Export the ratings as CSV or Parquet",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@contextmanager
def open_table(path: Source, job: Job) -> Iterator[Table]:
    """The table in a file, pipe, folder of Parquet parts or DataFrame."""
    if not isinstance(path, Path):
        yield typed.frame_table(path)
        return
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            if path.is_dir() and any(path.rglob("*.parquet")):
                yield typed.parquet_folder(path)
                return
            if str(path) == "-" and sys.stdin is None:
                raise InputError("Cannot read standard input: it is closed.")
            raw = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            yield _table(name, raw, job, stack)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.{_similar(path)}") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder without Parquet parts. Name a file in it.") from None
    except _DAMAGED as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut off ({error})"
        raise InputError(f"Cannot read {name}: {reason}.") from error
    except UnicodeError as error:
        raise InputError(f"Cannot read {name}: {error}. Check data.encoding.") from error


def _table(name: str, raw: Any, job: Job, stack: ExitStack) -> Table:
    size = raw.seek(0, os.SEEK_END) if raw.seekable() else 0
    if size:
        raw.seek(0)
    stream = raw if hasattr(raw, "peek") else io.BufferedReader(raw)

    def share_read() -> float:
        return raw.tell() / size if size else 0.0

    def seekable() -> Any:
        return stream if size and stream is raw else io.BytesIO(stream.read())

    if stream.peek(16).startswith(b"\xd0\xcf\x11\xe0"):
        return _sheet(name, seekable(), job)
    if stream.peek(16).startswith(b"PK\x03\x04"):
        try:
            archive = stack.enter_context(zipfile.ZipFile(whole := seekable()))
            if _WORKBOOK_PARTS & set(names := archive.namelist()):
                return _sheet(name, whole, job)
            files = [file for file in names if file.rpartition("/")[2][:1] not in "."]
            stream = stack.enter_context(archive.open(_member(name, files, job)))
        except RuntimeError as error:  # A password, or a rare kind of compression.
            raise InputError(f"Cannot read {name}: {error}. Unpack it first.") from error
    for mark, module in _COMPRESSED.items():
        if stream.peek(16).startswith(mark):
            stream = stack.enter_context(module.open(stream))
    start = stream.peek(16)
    for mark, advice in _UNREADABLE.items():
        if start.startswith(mark):
            raise InputError(f"{name} is {advice}.")
    if start.startswith(b"PAR1\x15"):
        return typed.parquet_file(name, seekable())
    encoding = job.data.encoding
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # Excel's "Unicode Text".
        encoding = "utf-16"
    elif encoding == "utf-8" and job.remembered.encoding not in ("utf-8", "utf-16"):
        stream, encoding = io.BytesIO(content := stream.read()), job.remembered.encoding
        with suppress(UnicodeError):  # Our own output, for one, is UTF-8.
            encoding = encoding if "\0" in content.decode() else "utf-8"
    # Bytes that do not decode matter only in the columns that are used.
    text = io.TextIOWrapper(stream, encoding, "surrogateescape")
    stack.callback(text.detach)
    if start.removeprefix(codecs.BOM_UTF8).lstrip().replace(b" ", b"").startswith(b'{"'):
        return typed.json_table(name, text, share_read)
    return text_table(name, text, job, share_read)


def _member(name: str, members: list[str], job: Job) -> str:
    chosen = [each for each in members if job.data.member in (each, each.rpartition("/")[2])]
    if len(chosen := chosen or members) == 1:
        return chosen[0]
    listed = ", ".join(map(shown, members[:12]))
    advice = f"holds {listed}. Set data.member to the one to read" if members else "is empty"
    raise InputError(f"{name} {advice}.")


def _sheet(name: str, stream: Any, job: Job) -> Table:
    """A workbook's sheet as text, since it may have titles and no header just as text may."""
    from python_calamine import CalamineError, CalamineWorkbook

    stream.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(stream)
        sheets = {k: book.get_sheet_by_name(k, load_merged_cells=False) for k in book.sheet_names}
    except CalamineError as error:
        raise OSError(str(error)) from error
    sheet = sheets[_member(name, [title for title in sheets if sheets[title].height], job)]
    text = io.TextIOWrapper(io.BytesIO(), "utf-8")
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    text.write("\n" * (sheet.start or (0, 0))[0])
    for row in sheet.to_python():  # A spreadsheet keeps 15 digits of a number.
        writer.writerow(f"{cell:.15g}" if isinstance(cell, float) else cell for cell in row)
    text.seek(0)
    return text_table(name, text, job.with_data(separator="tab", quotes=True), lambda: 0.0)


def _similar(path: Path) -> str:
    names = [file.name for file in path.parent.glob("*")]
    nearest = get_close_matches(path.name, names, n=1, cutoff=0.75)
    return f" Did you mean {nearest[0]}?" if nearest else ""
