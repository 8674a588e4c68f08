"""From a table's blocks to arrays, with errors that name the cell."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.config.data import NO_COLUMN, Columns, DataConfig
from rlsvdpp.datasets.reading.cells import CellError, Cells, Column, is_text, matches, view
from rlsvdpp.datasets.reading.dates import DateColumn, with_clocks
from rlsvdpp.datasets.reading.headers import CLOCK, by_name, time_advice
from rlsvdpp.datasets.reading.ids import IdColumn, TextColumn
from rlsvdpp.datasets.reading.numbers import NumberColumn
from rlsvdpp.datasets.reading.positions import by_position
from rlsvdpp.datasets.reading.roles import Job
from rlsvdpp.datasets.reading.summary import describe_columns
from rlsvdpp.datasets.reading.table import NO_VALUE, SKIP, Places, Table, is_decoded
from rlsvdpp.datasets.reading.times import TimeColumn, is_number
from rlsvdpp.runtime.arrays import Array, Ids, Mask
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import require_memory
from rlsvdpp.runtime.progress import Progress, counted

MAX_ROWS = 1_000_000_000
_BYTES_PER_ROW = 80
"""At the peak, while the rows are sorted."""
_BYTES_HELD_PER_ROW = 24
_ROWS_BETWEEN_CHECKS = 2**19
_KINDS: dict[str, type[Column]] = {
    "id": IdColumn,
    "text": TextColumn,
    "number": NumberColumn,
    "time": DateColumn,
}


class Rows:
    """A table's columns in its own row order. Optional roles that it lacks have no entry."""

    name: str
    count: int
    values: dict[str, Array]
    """By role: numbers, Unix seconds, or codes that index `ids[role]`."""
    ids: dict[str, Ids]
    """The distinct ids of each id or text role, in order of appearance."""
    described: str
    """Which columns were used, for a note."""
    time_advice: str
    """Where no time was read, a sentence on the columns that could be it."""
    reading: DataConfig
    """The settings, with what was worked out filled in."""

    def __init__(self, table: Table, job: Job, progress: Progress, label: str) -> None:
        self.name, self.count, self.values, self.ids = table.name, 0, {}, {}
        self._table, self._job, self._positions = table, job, _positions(table, job)
        roles = [role for role in job.roles if role.name in self._positions]
        self._columns = {role.name: _KINDS[role.kind](role, job) for role in roles}
        self._filled = {role.name: bytearray() for role in roles if role.blanks}
        self._places: list[Places] = []
        self._skipped = checked = 0
        with closing(table.blocks(list(self._positions.values()))) as blocks:
            for columns, places, share in blocks:
                self._add(dict(zip(self._positions, map(_trimmed, columns), strict=True)), places)
                if self.count >= checked + _ROWS_BETWEEN_CHECKS:
                    self._check_size(share)
                    checked = self.count
                progress(label, min(int(100 * share), 99), 100)
        progress(label, 100, 100)
        self._finish()
        pa.default_memory_pool().release_unused()

    def error(self, role: str, row: int, problem: str) -> InputError:
        """An error that names the line and column of `values[role][row]`."""
        for places in self._places:
            if row < len(places):
                break
            row -= len(places)
        return self._error(role, places[row], problem)

    def _add(self, block: dict[str, Cells], places: Places) -> None:
        if CLOCK in block:
            try:
                block["time"] = with_clocks(block["time"], block.pop(CLOCK))
            except CellError as error:
                raise self._error(CLOCK, places[error.row], error.about(CLOCK)) from None
        filled = {name: _filled(cells) for name, cells in block.items()}
        keep = np.logical_or.reduce(list(filled.values()))
        skips = self._job.data.skip_incomplete
        for name, cells in block.items():
            role = self._columns[name].role
            if (role.blanks or skips) and role.kind in ("number", "time") and is_text(cells):
                filled[name] &= ~matches(cells, NO_VALUE)
            if role.blanks or not (missing := keep & ~filled[name]).any():
                continue
            if not skips:
                hint = "; to use no times, data.columns.time=none" if role.kind == "time" else ""
                problem = f"the {name} is missing. {SKIP}{hint}"
                raise self._error(name, places[int(missing.argmax())], problem)
            self._skipped += int(np.count_nonzero(missing))
            keep &= filled[name]
        self._places.append(places if keep.all() else np.asarray(places)[keep])
        self.count += len(self._places[-1])
        for name, cells in block.items():
            if name in self._filled:
                self._filled[name] += filled[name][keep].data
            if (used := filled[name] & keep).any():
                self._add_cells(name, cells if used.all() else cells.filter(pa.array(used)))

    def _add_cells(self, name: str, cells: Cells) -> None:
        column, job = self._columns[name], self._job
        is_first_time = column.role.kind == "time" and not column.count
        if is_first_time and is_number(cells[:1], job.data.decimal):  # It speaks for all of them.
            column = self._columns[name] = TimeColumn(column.role, job)
        with self._naming_cell(name):
            column.add(cells)
        column.count += len(cells)

    def _finish(self) -> None:
        table, columns = self._table, self._columns
        for name, column in columns.items():
            with self._naming_cell(name):
                self.values[name] = values = column.finish()
            if isinstance(column, TextColumn):
                self.ids[name] = np.array(column.distinct.to_pylist(), object)
            if name in self._filled:
                blank = -1 if name in self.ids else np.nan
                self.values[name] = np.full(self.count, blank, values.dtype)
                self.values[name][np.frombuffer(self._filled[name], np.bool_)] = values
        if self._skipped:
            table.remarks.append(f"skipped {counted(self._skipped, 'incomplete row')}")
        remarks = {name: column.remark for name, column in columns.items()}
        self.described = describe_columns(table, self._positions, remarks)
        wants_time = self._job.settings.get("time", NO_COLUMN) != NO_COLUMN
        lacks_time = wants_time and "time" not in columns
        self.time_advice = time_advice(table, self._positions) if lacks_time else ""
        found = {key: value for column in columns.values() for key, value in column.found.items()}
        self.reading = _reading(table, self._job, self._positions, found)
        del self._columns, self._filled  # So that a caller can free `values`.

    def _check_size(self, share: float) -> None:
        expected = self.count / share if share else self.count
        if expected > MAX_ROWS:
            raise InputError(f"{self.name} has more than the limit of {MAX_ROWS:,} rows.")
        size = expected * _BYTES_PER_ROW - self.count * _BYTES_HELD_PER_ROW
        for column in self._columns.values():
            if isinstance(column, TextColumn):  # Each distinct id will be a Python string.
                size += 3 * column.distinct.nbytes + 200 * len(column.distinct)
        job = f"Reading about {expected / 1e6:,.0f} million rows of {self.name}"
        require_memory(size, job, "Use a part of them, or a larger machine.")

    def _error(self, role: str, place: int, problem: str) -> InputError:
        where = f"{self._table.row_word} {place}, column {self._table.label(self._positions[role])}"
        return InputError(f"{self.name}, {where}: {problem}.")

    @contextmanager
    def _naming_cell(self, role: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            rows = np.flatnonzero(self._filled[role]) if role in self._filled else range(self.count)
            raise self.error(role, int(rows[error.row]), error.about(role)) from None


def _positions(table: Table, job: Job) -> dict[str, int]:
    width, names = len(table.sample), job.data.names
    if table.header is None and names:
        if len(names) != width:
            raise InputError(
                f"data.names has {len(names)} names, and {table.name} {width} columns."
            )
        table.header = list(names)
    for role, position in zip(job.roles, job.settings.values(), strict=True):
        if isinstance(position, int) and not 0 <= position < width:
            if position < 0 or role.required or not role.blanks:
                raise InputError(
                    f"data.columns.{role.name} is {position}, but {table.name} has {width} "
                    "columns, which are counted from 0."
                )
            # Settings made for a ratings file may name columns that a file of pairs lacks.
            job = job.with_columns({role.name: None})
    roles = by_name(table, table.header, job) if table.header else by_position(table, job)
    if len(set(roles.values())) < len(roles):
        listed = ", ".join(f"{role} {position}" for role, position in roles.items())
        raise InputError(f"Two roles share a column of {table.name} ({listed}). Set data.columns.")
    return roles


def _reading(table: Table, job: Job, positions: dict[str, int], found: dict) -> DataConfig:
    names = table.header or [""] * len(table.sample)
    roles = job.settings.keys() & Columns.__struct_fields__
    columns: dict[str, Any] = dict.fromkeys(roles, NO_COLUMN)
    for role in roles & positions.keys():
        name = names[positions[role]]
        is_usable = name not in ("", NO_COLUMN) and names.count(name) == 1 and is_decoded(name)
        columns[role] = name if is_usable else positions[role]
    if CLOCK in positions:
        columns["time"] = None
    return DataConfig(
        columns=Columns(**columns),
        names=tuple(name.encode(errors="replace").decode() for name in names),
        header=table.header is not None,
        **{key: getattr(job.data, key) for key in ("scale", "unrated", "skip_incomplete")},
        **table.form | found,
    )


def _trimmed(cells: Cells) -> Cells:
    if not is_text(cells) or not len(cells):
        return cells
    # Most columns hold only printable ASCII, which one quick pass shows.
    characters = np.frombuffer(cells.buffers()[2] or b"", np.int8)
    return cells if characters.min(initial=127) > ord(" ") else pc.utf8_trim_whitespace(cells)


def _filled(cells: Cells) -> Mask:
    filled = np.ones(len(cells), np.bool_)
    if is_text(cells):
        filled = view(pc.binary_length(cells), np.int32) > 0
    if cells.null_count or pa.types.is_floating(cells.type):
        filled &= view(cells.is_null(nan_is_null=True).cast(pa.uint8()), np.uint8) == 0
    return filled
