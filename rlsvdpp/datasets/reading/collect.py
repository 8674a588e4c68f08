"""From a table's blocks to arrays, with errors that name the cell."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from rlsvdpp.config.data import NO_COLUMN, Columns, DataConfig
from rlsvdpp.datasets.reading.headers import CLOCK, by_name, time_advice
from rlsvdpp.datasets.reading.ids import IdColumn
from rlsvdpp.datasets.reading.numbers import NumberColumn
from rlsvdpp.datasets.reading.positions import by_position
from rlsvdpp.datasets.reading.roles import Job
from rlsvdpp.datasets.reading.summary import column_label, describe_columns
from rlsvdpp.datasets.reading.table import (
    NO_VALUE,
    SKIP,
    Block,
    CellError,
    Cells,
    Places,
    Table,
    is_decoded,
    is_text,
    matches,
    shown,
    view,
)
from rlsvdpp.datasets.reading.times import TimeColumn, with_clocks
from rlsvdpp.runtime.arrays import Array, Ids, Mask
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import require_memory
from rlsvdpp.runtime.progress import Progress, counted

MAX_ROWS = 1_000_000_000
_BYTES_PER_ROW = 80
"""At the peak, while the rows are sorted."""
_BYTES_HELD_PER_ROW = 24
_ROWS_BETWEEN_CHECKS = 2**19
_KINDS = {"id": IdColumn, "text": IdColumn, "number": NumberColumn, "time": TimeColumn}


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
        self._roles = [role for role in job.roles if role.name in self._positions]
        self._columns: dict[str, Any] = {r.name: _KINDS[r.kind](r, job) for r in self._roles}
        self._present = {role.name: bytearray() for role in self._roles if role.blanks}
        self._places: list[Places] = []
        self._skipped = checked = 0
        with closing(table.blocks(list(self._positions.values()))) as blocks:
            for block in blocks:
                self._add(block)
                if self.count >= checked + _ROWS_BETWEEN_CHECKS:
                    self._check_size(block.share)
                    checked = self.count
                progress(label, min(int(100 * block.share), 99), 100)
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

    def _add(self, block: Block) -> None:
        columns, places = [_trimmed(cells) for cells in block.columns], block.places
        if CLOCK in self._positions:
            at = list(self._positions).index(CLOCK)  # It follows its date.
            with self._naming_cell(CLOCK):
                columns[at - 1 : at + 1] = [with_clocks(columns[at - 1], columns[at], places)]
        filled = [_filled(cells) for cells in columns]
        keep = np.logical_or.reduce(filled)
        for role, cells, present in zip(self._roles, columns, filled, strict=True):
            may_lack = role.blanks or self._job.data.skip_incomplete
            if may_lack and role.kind in ("number", "time") and is_text(cells):
                present &= ~matches(cells, NO_VALUE)
        for role, present in zip(self._roles, filled, strict=True):
            if not role.blanks and (missing := keep & ~present).any():
                if not self._job.data.skip_incomplete:
                    hint = SKIP + "; to use no times, data.columns.time=none" * (
                        role.kind == "time"
                    )
                    problem = f"the {role.name} is missing. {hint}"
                    raise self._error(role.name, places[int(missing.argmax())], problem)
                self._skipped += int(np.count_nonzero(missing))
                keep &= present
        for role, cells, present in zip(self._roles, columns, filled, strict=True):
            if role.blanks:
                self._present[role.name] += present[keep].data
            if not (used := present & keep).all():
                cells = cells.filter(pa.array(used))
            if len(cells):
                with self._naming_cell(role.name):
                    self._columns[role.name].add(cells, _kept(places, used))
        self._places.append(_kept(places, keep))
        self.count += len(self._places[-1])

    def _finish(self) -> None:
        table, columns = self._table, self._columns
        for role, column in columns.items():
            with self._naming_cell(role):
                values = column.finish()
            if role in self._present:
                given, values = values, np.empty(self.count, values.dtype)
                values[:] = -1 if isinstance(column, IdColumn) else np.nan
                values[np.frombuffer(self._present[role], np.bool_)] = given
            self.values[role] = values
            if isinstance(column, IdColumn):
                self.ids[role] = column.ids
                if column.fault:
                    raise self.error(
                        role, int((values == column.fault[0]).argmax()), column.fault[1]
                    )
        if self._skipped:
            table.remarks.append(f"skipped {counted(self._skipped, 'incomplete row')}")
        remarks = {role: column.remark for role, column in columns.items()}
        self.described = describe_columns(table, self._positions, remarks)
        settings = self._job.settings
        lacks_time = "time" not in columns and settings.get("time", NO_COLUMN) != NO_COLUMN
        self.time_advice = time_advice(table, self._positions) if lacks_time else ""
        found = {key: value for column in columns.values() for key, value in column.found.items()}
        self.reading = _reading(table, self._job, self._positions, found)
        del self._columns, self._present  # So that a caller can free `values`.

    def _check_size(self, share: float) -> None:
        expected = self.count / share if share else self.count
        if expected > MAX_ROWS:
            raise InputError(f"{self.name} has more than the limit of {MAX_ROWS:,} rows.")
        size = expected * _BYTES_PER_ROW - self.count * _BYTES_HELD_PER_ROW
        size += sum(c.size for c in self._columns.values() if isinstance(c, IdColumn))
        job = f"Reading about {expected / 1e6:,.0f} million rows of {self.name}"
        require_memory(size, job, "Use a part of them, or a larger machine.")

    def _error(self, role: str, place: int, problem: str) -> InputError:
        column = column_label(self._table, self._positions[role])
        return InputError(
            f"{self.name}, {self._table.row_word} {place}, column {column}: {problem}."
        )

    @contextmanager
    def _naming_cell(self, role: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            value = "" if error.value is None else f"the {role} {shown(error.value)} "
            raise self._error(role, error.place, value + error.problem) from None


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
            columns = structs.replace(job.data.columns, **{role.name: None})
            job = replace(job, data=structs.replace(job.data, columns=columns))
    roles = by_name(table, table.header, job) if table.header else by_position(table, job)
    if len(set(roles.values())) < len(roles):
        listed = ", ".join(f"{role} {position}" for role, position in roles.items())
        raise InputError(f"Two roles share a column of {table.name} ({listed}). Set data.columns.")
    return roles


def _reading(table: Table, job: Job, positions: dict[str, int], found: dict) -> DataConfig:
    names = table.header or [""] * len(table.sample)
    columns: dict[str, Any] = dict.fromkeys(
        job.settings.keys() & Columns.__struct_fields__, NO_COLUMN
    )
    for role in columns.keys() & positions.keys():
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


def _kept(places: Places, keep: Mask) -> Places:
    return places if keep.all() else np.asarray(places)[keep]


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
