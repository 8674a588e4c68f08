"""Tables whose columns have types: Parquet files and DataFrames."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from rlsvdpp.datasets.reading.table import Block, Cells
from rlsvdpp.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROWS = 2**18
_SAMPLE_ROWS = 200


class ParquetTable:
    row_word = "row"

    def __init__(self, name: str, stream: Any) -> None:
        from pyarrow import parquet

        self.name = name
        try:
            self._file = parquet.ParquetFile(stream, pre_buffer=False)
        except pa.ArrowException as error:
            raise OSError(str(error)) from error
        self.header: list[str] | None = self._file.schema_arrow.names
        self.sample: list[list[str]] = []
        self.remarks: list[str] = []

    def blocks(self, positions: list[int]) -> Generator[Block, None, None]:
        names = [self._file.schema_arrow.names[position] for position in positions]
        done, total = 0, self._file.metadata.num_rows
        try:
            for batch in self._file.iter_batches(_BLOCK_ROWS, columns=names, use_threads=False):
                batch.validate(full=True)
                places = range(done + 1, done + len(batch) + 1)
                done += len(batch)
                yield Block([_plain(batch[name]) for name in names], places, done / max(total, 1))
        except (pa.ArrowException, KeyError) as error:
            raise OSError(str(error)) from error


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
            for _, column in frame.head(_SAMPLE_ROWS).items()
        ]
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
