"""A text file's separator, header and first row, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rlsvdpp.config.data import SEPARATORS, Columns, DataConfig
from rlsvdpp.datasets.reading.roles import named_roles, number_in
from rlsvdpp.datasets.reading.table import counts_rows, shown
from rlsvdpp.runtime.errors import InputError

STAND_IN = "\x1f"
"""Takes the place of a separator such as `::`, since parsers split at a single byte."""

_MAX_TITLES = 50
_NO_VALUE = ("", "na", "n/a", "nan", "null", "none")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else STAND_IN

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        elif self.delimiter == STAND_IN:
            lines = (line.replace(self.separator, STAND_IN) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header: list[str] | None
    sample: list[list[str]]
    """The first cells of each column."""
    first_line: int
    """How many lines stand above the first row."""
    n_titles: int
    """How many of those are neither empty nor the header."""


@dataclass(frozen=True)
class _Row:
    start: int
    end: int
    cells: list[str]


def find_layout(name: str, lines: list[str], data: DataConfig, needed: tuple[str, ...]) -> Layout:
    if not any(line.strip() for line in lines):
        raise InputError(f"{name} is empty.")
    if "".join(lines[:10]).count("\0") > 1:
        raise InputError(
            f"{name} is not text or Parquet. Save it as CSV, or set data.encoding if it is text."
        )
    if lines[0].lstrip().startswith(('{"', "[{", "{\n", "[\n")):
        raise InputError(f"{name} is JSON. Save it as CSV or Parquet, or pass a DataFrame.")
    marks = [data.separator_text] if data.separator_text else SEPARATORS.values()
    dialects = [Dialect(mark, data.quotes) for mark in marks]
    splits = {dialect: _rows(dialect, lines) for dialect in dialects}
    dialect = max(dialects, key=lambda dialect: _merit(splits[dialect], data, needed))
    rows = splits[dialect]
    width = _usual_width(rows, len(needed))[0]
    if not width:
        first = next(line for line in lines if line.strip())
        raise InputError(
            f"{name} does not have columns for {', '.join(needed)}: it starts with "
            f"{shown(first.strip())}. If it has an unusual separator, set data.separator."
        )
    top = None if data.header is False else _named_header(rows, data)
    if top is None:
        top = next((k for k, row in enumerate(rows) if not _is_title(row, width, needed)), 0)
        has_header = data.header
        if has_header is None:
            has_header = _is_header(name, rows[top:])
    else:
        has_header = True
    body = [row.cells for row in rows[top + has_header :]]
    if has_header:
        header = rows[top].cells
        if _has_row_names(rows[top + 1 :], lines, len(header)):
            header = ["", *header]
        return Layout(dialect, header, [], rows[top].end, top)
    if "rating" not in needed:  # Some pairs may leave out the time, and its separator with it.
        width = max(map(len, body))
    sample = [[cells[k] for cells in body if k < len(cells)] for k in range(width)]
    return Layout(dialect, None, sample, rows[top].start, top)


def _rows(dialect: Dialect, lines: list[str]) -> list[_Row]:
    rows, start = [], 0
    reader = dialect.reader(lines)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(start, reader.line_num, cells))
            start = reader.line_num
    except csv.Error:
        pass  # The rows so far must do; the parser will name the line.
    return rows


def _usual_width(rows: list[_Row], least: int) -> tuple[int, int]:
    """The commonest number of cells that is enough, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) >= least)
    return max(widths.items(), key=lambda entry: entry[1], default=(0, 0))


def _merit(rows: list[_Row], data: DataConfig, needed: tuple[str, ...]) -> tuple[bool, bool, int]:
    """The right separator gives rows of one width, and a header if there is one."""
    count = _usual_width(rows, len(needed))[1]
    regular = 2 * count >= len(rows) > 0
    return regular and _named_header(rows, data) is not None, regular, count


def _named_header(rows: list[_Row], data: DataConfig) -> int | None:
    """The row that names most roles, and at least two, with nothing like a rating above it."""
    counts = []
    for row in rows[:_MAX_TITLES]:
        count = len(named_roles(row.cells, data.columns))
        if any(number_in(cell) is not None for cell in row.cells):
            count = count if count > 2 else 0
            if sum(map(bool, row.cells)) >= _usual_width(rows, 2)[0]:
                counts.append(count)
                break
        counts.append(count)
    return counts.index(max(counts)) if max(counts, default=0) >= 2 else None


def _has_row_names(rows: list[_Row], lines: list[str], n_headings: int) -> bool:
    """R numbers its rows in a column without a heading: in quotes, and with gaps after a filter."""
    names = [row.cells[0] for row in rows]
    if not rows or any(len(row.cells) != n_headings + 1 for row in rows):
        return False
    quoted = all(  # R leaves the other numbers bare.
        re.match(r'"\d+"', lines[row.start]) and lines[row.start].count('"') < 2 * len(row.cells)
        for row in rows
    )
    in_turn = counts_rows(names, 1)
    return in_turn or (quoted and len(set(names)) == len(names) and any(r.cells[-1] for r in rows))


def _is_title(row: _Row, width: int, needed: tuple[str, ...]) -> bool:
    """A line of words above the table, which cannot be a row that was cut short."""
    filled = [cell for cell in row.cells if cell]
    if row.cells[0] == "#" or row.cells[0].startswith(("# ", "sep=")):
        return len(row.cells) != width or number_in(row.cells[len(needed) - 1]) is None
    wordy = all(number_in(cell) is None for cell in filled)
    return wordy and len(filled) == 1 and "rating" in needed


def _is_header(name: str, rows: list[_Row]) -> bool:
    """Whether a first row without the usual names is a header: words above a column of numbers."""
    first, below = rows[0].cells, [row.cells for row in rows[1:]]
    positions = [str(k) for k in range(len(first))]
    if len(first) > 2 and first in (positions, ["", *positions[:-1]]):  # pandas' own labels.
        raise InputError(
            f"{name} starts with {', '.join(first)}, which may be a header or a row. "
            "Set data.header to true or false."
        )
    if any(number_in(cell) is not None for cell in first):
        return False
    columns = [[cells[k] for cells in below if k < len(cells)] for k in range(len(first))]
    if any(cell and cell in column for cell, column in zip(first, columns, strict=True)):
        return False
    if "user" in named_roles([cell for cell in first if len(cell) > 1], Columns()):
        return True
    return any(
        cell.lower() not in _NO_VALUE and column and None not in map(number_in, column)
        for cell, column in zip(first, columns, strict=True)
    )
