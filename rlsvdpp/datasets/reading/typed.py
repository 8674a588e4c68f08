"""Tables whose cells have types: Parquet, JSON lines and DataFrames."""

import io
from collections.abc import Callable, Generator, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from rlsvdpp.datasets.reading.table import SAMPLE_ROWS, Block, Cells, cast, shown
from rlsvdpp.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROWS = 2**18
_JSON = msgspec.json.Decoder(dict)
_Batches = Callable[[list[str], int], Iterable[Any]]


class ArrowTable:
    """Record batches, which `batches` yields for the named columns."""

    row_word = "row"

    def __init__(self, name: str, header: list[str], total: int, batches: _Batches) -> None:
        self.name, self._names, self._total, self._batches = name, header, total, batches
        self.header: list[str] | None = header
        self.form: dict[str, Any] = {}
        self.remarks: list[str] = []
        first = next(filter(len, batches(header, SAMPLE_ROWS)), None)
        self.sample = [
            _sampled(first[k][:SAMPLE_ROWS]) if first else [] for k in range(len(header))
        ]

    def blocks(self, positions: list[int]) -> Generator[Block, None, None]:
        names, done = [self._names[position] for position in positions], 0
        for batch in filter(len, self._batches(names, _BLOCK_ROWS)):
            batch.validate(full=True)
            places = range(done + 1, done + len(batch) + 1)
            done += len(batch)
            yield Block([_plain(batch[name]) for name in names], places, done / self._total)


def parquet_file(name: str, stream: Any) -> ArrowTable:
    from pyarrow import parquet

    file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
    return ArrowTable(
        name,
        file.schema_arrow.names,
        file.metadata.num_rows,
        lambda names, size: file.iter_batches(size, columns=names, use_threads=False),
    )


def parquet_folder(path: Path) -> ArrowTable:
    from pyarrow import dataset

    parts = dataset.dataset(path, format="parquet", partitioning="hive")
    if keys := parts.partitioning.schema.names:  # As text, so that the id 007 stays 007.
        texts = dataset.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
        if any("=" in folder.name for folder in path.iterdir()):
            parts = dataset.dataset(path, format="parquet", partitioning=texts)
    return ArrowTable(
        str(path),
        parts.schema.names,
        parts.count_rows(),
        lambda names, size: parts.to_batches(columns=names, batch_size=size, use_threads=False),
    )


class JsonTable:
    """One object on each line. Cells become text, as a key's type may vary from line to line."""

    row_word = "line"

    def __init__(
        self, name: str, stream: io.TextIOWrapper, share_read: Callable[[], float]
    ) -> None:
        self.name, self._share_read = name, share_read
        self._lines = ((k, line) for k, line in enumerate(stream, 1) if line.strip())
        self._first = self._records(SAMPLE_ROWS)
        self._names = list(dict.fromkeys(chain.from_iterable(self._first.values())))
        self.header: list[str] | None = self._names
        self.sample = [_texts(self._first, key) for key in self._names]
        self.form: dict[str, Any] = {}
        self.remarks: list[str] = []

    def blocks(self, positions: list[int]) -> Generator[Block, None, None]:
        records = self._first
        while records:
            columns = [pa.array(_texts(records, self._names[k]), pa.string()) for k in positions]
            yield Block(columns, np.array(list(records)), self._share_read())
            records = self._records(2**13)

    def _records(self, count: int) -> dict[int, dict]:
        records = {}
        for number, line in islice(self._lines, count):
            try:
                records[number] = _JSON.decode(line.lstrip("\ufeff"))
            except (msgspec.DecodeError, RecursionError):
                problem = "is not one whole JSON object. Save it as JSON lines or CSV"
                raise InputError(f"{self.name}, line {number}: {shown(line)} {problem}.") from None
        return records


def _texts(records: dict[int, dict], key: str) -> list[str]:
    return ["" if (cell := row.get(key)) is None else str(cell) for row in records.values()]


def _sampled(cells: Cells) -> list[str]:
    texts = cast(cells, pa.string())
    return [""] * len(cells) if texts is None else [cell or "" for cell in texts.to_pylist()]


class FrameTable:
    name = "DataFrame"
    row_word = "position"

    def __init__(self, frame: "pd.DataFrame") -> None:
        import pandas as pd

        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}.")
        # Named index levels count as columns; they go last, so that positions stay as they were.
        for level in frame.index.names:
            if isinstance(level, str) and level not in frame.columns:
                frame = frame.assign(**{level: frame.index.get_level_values(level)})
        self._frame = frame
        unnamed = list(frame.columns) == list(range(frame.shape[1]))
        self.header = None if unnamed else [str(label) for label in frame.columns]
        self.sample = [
            ["" if pd.isna(cell) is True else str(cell) for cell in column]
            for _, column in frame.head(SAMPLE_ROWS).items()
        ]
        self.form: dict[str, Any] = {}
        self.remarks: list[str] = []

    def blocks(self, positions: list[int]) -> Generator[Block, None, None]:
        total = len(self._frame)
        for first in range(0, total, _BLOCK_ROWS):
            last = min(first + _BLOCK_ROWS, total)
            columns = [_from_series(self._frame.iloc[first:last, p]) for p in positions]
            yield Block(columns, range(first, last), last / total)


def _from_series(series: "pd.Series") -> Cells:
    if series.dtype.name.startswith("period"):
        series = series.dt.start_time
    try:
        return _plain(pa.array(series, from_pandas=True))
    except (pa.ArrowException, TypeError, OverflowError):  # Mixed types, such as 7 and "a7".
        return pa.array(list(map(str, series)), pa.string(), mask=series.isna().to_numpy())


def _plain(cells: Cells) -> Cells:
    """One array, with categories spelt out and one type for all text."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if isinstance(cells.type, pa.BaseExtensionType):  # Such as UUIDs.
        return pa.array([cell if cell is None else str(cell) for cell in cells.to_pylist()], "str")
    texts = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.null())
    return cells.cast(pa.string()) if cells.type in texts else cells
