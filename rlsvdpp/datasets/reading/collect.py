"""From a table's blocks to Ratings or Requests, with errors that name the cell."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.queries import Requests
from rlsvdpp.datasets.ratings import Ratings, canonical_ratings
from rlsvdpp.datasets.reading.ids import IdColumn
from rlsvdpp.datasets.reading.numbers import RatingColumn
from rlsvdpp.datasets.reading.roles import CLOCK, RATING_ROLES, REQUEST_ROLES, find_roles
from rlsvdpp.datasets.reading.summary import (
    column_label,
    describe_columns,
    describe_ratings,
)
from rlsvdpp.datasets.reading.table import Block, CellError, Cells, Table, is_text, shown, view
from rlsvdpp.datasets.reading.times import TimeColumn, with_clocks
from rlsvdpp.runtime.arrays import Mask
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import require_memory
from rlsvdpp.runtime.progress import Progress, counted, notes, silent

MAX_ROWS = 1_000_000_000
_BYTES_PER_ROW = 80
"""At the peak, while the rows are sorted."""
_BYTES_HELD_PER_ROW = 24
_ROWS_BETWEEN_CHECKS = 2**19


def collect_ratings(table: Table, data: DataConfig, progress: Progress, name: str) -> Ratings:
    rows = _Rows(table, data, find_roles(table, data.columns, RATING_ROLES))
    rows.read(progress, f"Reading {name}")
    if not rows.count:
        raise InputError(f"{table.name} holds no ratings.")
    (users, user_ids), (items, item_ids) = rows.finish("user"), rows.finish("item")
    values, times = rows.finish("rating"), rows.finish("time")
    columns = rows.described()
    del rows
    pa.default_memory_pool().release_unused()
    ratings = canonical_ratings(users, items, values, times, user_ids, item_ids)
    del users, items, values, times
    notes.info("%s: %s. %s.", name, describe_ratings(ratings), columns)
    return ratings


def collect_requests(table: Table, data: DataConfig, largest_rating: float) -> Requests:
    rows = _Rows(table, data, find_roles(table, data.columns, REQUEST_ROLES, largest_rating))
    rows.read(silent, "")
    (users, user_ids), (items, item_ids) = rows.finish("user"), rows.finish("item")
    times = rows.finish("time")
    if times is not None:
        given, times = times, np.full(rows.count, np.nan)
        times[np.frombuffer(rows.has_time, np.bool_)] = given
    notes.info("%s: %s. %s.", table.name, counted(rows.count, "pair"), rows.described())
    ids = np.array(user_ids, object), np.array(item_ids, object)
    assumed = table.header is None and data.columns.user is None
    return Requests(users, items, times, *ids, unnamed_columns=len(table.sample) * assumed)


class _Rows:
    """A table's used columns, gathered block by block."""

    def __init__(self, table: Table, data: DataConfig, roles: dict[str, int]) -> None:
        self.table = table
        self.roles = roles
        self.time_is_optional = "rating" not in roles
        self.columns: dict[str, Any] = {
            "user": IdColumn(),
            "item": IdColumn(),
            "rating": RatingColumn(data),
            "time": TimeColumn(data),
        }
        self.count = 0
        self.has_time = bytearray()

    def read(self, progress: Progress, label: str) -> None:
        checked = 0
        with closing(self.table.blocks(list(self.roles.values()))) as blocks:
            for block in blocks:
                self._add(block)
                if self.count >= checked + _ROWS_BETWEEN_CHECKS:
                    self._check_size(block.share)
                    checked = self.count
                progress(label, min(int(100 * block.share), 99), 100)
        progress(label, 100, 100)

    def finish(self, role: str) -> Any:
        if role not in self.roles:
            return None
        with self._naming_cell(role):
            return self.columns[role].finish()

    def described(self) -> str:
        return describe_columns(self.table, self.roles, self.columns["time"].reading)

    def _add(self, block: Block) -> None:
        columns = [_trimmed(cells) for cells in block.columns]
        if CLOCK in self.roles:  # It comes last, after the date.
            with self._naming_cell(CLOCK):
                columns[-2:] = [with_clocks(columns[-2], columns[-1], block.places)]
        roles = [role for role in self.roles if role != CLOCK]
        filled = [_filled(cells) for cells in columns]
        in_use = np.logical_or.reduce(filled)
        for role, cells, present in zip(roles, columns, filled, strict=True):
            places = block.places
            with self._naming_cell(role):
                if role == "time" and self.time_is_optional:
                    self.has_time += present[in_use].data
                elif (missing := in_use & ~present).any():
                    hint = ". To use no times, set data.columns.time=none" * (role == "time")
                    problem = f"the {role} is missing{hint}"
                    raise CellError(places[int(missing.argmax())], None, problem)
                if not present.all():
                    cells, places = cells.filter(pa.array(present)), np.array(places)[present]
                if len(cells):
                    self.columns[role].add(cells, places)
        self.count += int(np.count_nonzero(in_use))

    def _check_size(self, share: float) -> None:
        expected = self.count / share if share else self.count
        if expected > MAX_ROWS:
            raise InputError(f"{self.table.name} has more than the limit of {MAX_ROWS:,} rows.")
        size = expected * _BYTES_PER_ROW - self.count * _BYTES_HELD_PER_ROW
        size += self.columns["user"].size + self.columns["item"].size
        job = f"Reading about {expected / 1e6:,.0f} million rows of {self.table.name}"
        require_memory(size, job, "Use a part of them, or a larger machine.")

    @contextmanager
    def _naming_cell(self, role: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            table = self.table
            column = column_label(table, self.roles[role])
            value = "" if error.value is None else f"the {role} {shown(error.value)} "
            row = "" if error.place is None else f"{table.row_word} {error.place}, "
            problem = f"{value}{error.problem}"
            raise InputError(f"{table.name}, {row}column {column}: {problem}.") from None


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
