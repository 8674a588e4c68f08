"""Tables whose cells have types: Parquet, JSON lines and DataFrames."""

import io
from collections.abc import Callable, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from rlsvdpp.datasets.reading.cells import Cells, cast
from rlsvdpp.datasets.reading.table import SAMPLE_ROWS, Block, Blocks, Table, shown
from rlsvdpp.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROWS = 2**18
_JSON = msgspec.json.Decoder(dict)


def parquet_file(name: str, stream: Any) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
    return _arrow_table(name, file.schema_arrow.names, file.metadata.num_rows, file.iter_batches)


def parquet_folder(path: Path) -> Table:
    from pyarrow import dataset

    parts = dataset.dataset(path, partitioning="hive")
    if any("=" in folder.name for folder in path.iterdir()):  # As text, so that 007 stays 007.
        keys = pa.schema(dict.fromkeys(parts.partitioning.schema.names, pa.string()))
        parts = dataset.dataset(path, partitioning=dataset.partitioning(keys, flavor="hive"))
    if any(map(pa.types.is_null, parts.schema.types)):  # An empty first part knows no types.
        schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
        parts = parts.replace_schema(pa.unify_schemas(schemas))
    return _arrow_table(str(path), parts.schema.names, parts.count_rows(), parts.to_batches)


def _arrow_table(name: str, header: list[str], total: int, read: Callable[..., Iterable]) -> Table:
    def blocks(positions: list[int]) -> Blocks:
        names, done = [header[position] for position in positions], 0
        for batch in filter(len, read(columns=names, batch_size=_BLOCK_ROWS, use_threads=False)):
            batch.validate(full=True)
            places = range(done + 1, done + len(batch) + 1)
            done += len(batch)
            yield Block([_plain(batch[name]) for name in names], places, done / total)

    batches = read(columns=header, batch_size=SAMPLE_ROWS, use_threads=False)
    first = next(filter(len, batches), None)
    sample = [_sampled(first[k]) if first else [] for k in range(len(header))]
    return Table(name, "row", header, sample, blocks)


def _sampled(cells: Cells) -> list[str]:
    texts = cast(cells, pa.string())
    return [""] * len(cells) if texts is None else [cell or "" for cell in texts.to_pylist()]


def json_table(name: str, stream: io.TextIOWrapper, share_read: Callable[[], float]) -> Table:
    """One object on each line. Cells become text, as a key's type may vary from line to line."""
    lines = ((number, line) for number, line in enumerate(stream, 1) if line.strip())

    def next_records(count: int) -> dict[int, dict]:
        records = {}
        for number, line in islice(lines, count):
            try:
                records[number] = _JSON.decode(line.lstrip("\ufeff"))
            except (msgspec.DecodeError, RecursionError):
                problem = "is not one whole JSON object. Save it as JSON lines or CSV"
                raise InputError(f"{name}, line {number}: {shown(line)} {problem}.") from None
        return records

    def blocks(positions: list[int]) -> Blocks:
        for records in chain([first], iter(lambda: next_records(2**13), {})):
            columns = [pa.array(_texts(records, header[k]), pa.string()) for k in positions]
            yield Block(columns, np.array(list(records)), share_read())

    first = next_records(SAMPLE_ROWS)
    header = list(dict.fromkeys(chain.from_iterable(first.values())))
    return Table(name, "line", header, [_texts(first, key) for key in header], blocks)


def _texts(records: dict[int, dict], key: str) -> list[str]:
    return ["" if (cell := row.get(key)) is None else str(cell) for row in records.values()]


def frame_table(frame: "pd.DataFrame") -> Table:
    import pandas as pd

    def blocks(positions: list[int]) -> Blocks:
        for first in range(0, len(frame), _BLOCK_ROWS):
            last = min(first + _BLOCK_ROWS, len(frame))
            columns = [_from_series(frame.iloc[first:last, position]) for position in positions]
            yield Block(columns, range(first, last), last / len(frame))

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}.")
    # Named index levels count as columns; they go last, so that positions stay as they were.
    for level in frame.index.names:
        if isinstance(level, str) and level not in frame.columns:
            frame = frame.assign(**{level: frame.index.get_level_values(level)})
    is_unnamed = list(frame.columns) == list(range(frame.shape[1]))
    header = None if is_unnamed else [str(label) for label in frame.columns]
    sample = [
        ["" if pd.isna(cell) is True else str(cell) for cell in column]
        for _, column in frame.head(SAMPLE_ROWS).items()
    ]
    return Table("DataFrame", "position", header, sample, blocks)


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
