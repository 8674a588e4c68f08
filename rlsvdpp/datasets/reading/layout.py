"""A text file's separator, header and first row, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

from rlsvdpp.config.data import SEPARATORS
from rlsvdpp.datasets.reading.roles import Job
from rlsvdpp.datasets.reading.table import NO_VALUE, are_times, number_in, shown
from rlsvdpp.runtime.errors import InputError

STAND_IN = "\x1f"
"""Takes the place of a separator such as `::`, since parsers split at a single byte."""

MAX_COLUMNS = 10_000
_MAX_TITLES = 50
_COMMENT = re.compile(r"[#%]+\s|%%")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool | str

    @property
    def escape(self) -> str | None:
        return "\\" if self.quotes == "backslash" else None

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
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )


class Layout(NamedTuple):
    dialect: Dialect
    header: list[str] | None
    sample: list[list[str]]
    """The first cells of each column."""
    first_line: int
    """How many lines stand above the first row."""
    n_titles: int
    """How many of those are neither empty nor the header."""


class _Row(NamedTuple):
    start: int
    end: int
    cells: list[str]


def find_layout(name: str, lines: list[str], job: Job) -> Layout:
    data, needed = job.data, job.needed
    if not any(line.strip() for line in lines):
        raise InputError(f"{name} is empty.")
    if "".join(lines[:10]).count("\0") > 1:
        raise InputError(
            f"{name} is not text or Parquet. Save it as CSV, or set data.encoding if it is text."
        )
    if any(re.match(r"""\[?\{\s*["']|[\[{]$""", line.lstrip()) for line in lines[:2]):
        raise InputError(f"{name} is JSON or the like. Save it as plain JSON lines, or as CSV.")
    marked = takewhile(lambda line: line[0] in "#%\n", lines)
    n_above = max((k + 1 for k, line in enumerate(marked) if _COMMENT.match(line)), default=0)
    comments, lines = lines[:n_above], ["\n"] * n_above + lines[n_above:]
    splits = {dialect: _rows(dialect, lines) for dialect in _dialects("".join(lines), job)}
    dialect = max(splits, key=lambda dialect: _merit(splits[dialect], job))
    rows = splits[dialect]
    width = _usual_width(rows, len(needed))[0]
    if not width:
        first = next(line for line in [*lines, *comments] if line.strip())
        raise InputError(
            f"{name} does not have columns for {', '.join(needed)}: it starts with "
            f"{shown(first.strip())}. If it has an unusual separator, set data.separator."
        )
    top = None if data.header is False else _named_header(rows, job)
    has_header, header = True, None
    if top is None:
        top = next((k for k, row in enumerate(rows) if not _is_title(row, width, job)), 0)
        has_header = _is_header(name, rows[top:], job) if data.header is None else data.header
    body = [row.cells for row in rows[top + has_header :]]
    if has_header:
        header = rows[top].cells
        if _has_row_names(rows[top + 1 :], lines, len(header)):
            header = ["", *header]
    elif data.header is None:  # NumPy, for one, writes its header as a comment.
        for row in _rows(dialect, [*comments, *(line.lstrip("#% \t") for line in comments)]):
            if len(row.cells) == width and len(job.named(row.cells)) >= 2:
                header = row.cells
    # Some pairs may leave out the time, and its separator with it.
    width = len(header) if header else width if job.has_full_rows else max(map(len, body))
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns.")
    sample = [[cells[k] if k < len(cells) else "" for cells in body] for k in range(width)]
    first_line = rows[top].end if has_header else rows[top].start
    n_titles = top + sum(not line.isspace() for line in comments)
    return Layout(dialect, header, sample, first_line, n_titles)


def _dialects(text: str, job: Job) -> list[Dialect]:
    """The candidates, of which the first wins a tie."""
    marks, old = list(SEPARATORS.values()), job.remembered
    if "\t" not in text.replace("\t\t", ""):
        marks.insert(0, "\t\t")
    if old.separator_text and old.separator_text not in marks:
        marks.insert(0, old.separator_text)
    marks = [mark for mark in marks if mark in text or mark == "\t"]
    if "\t" in text and " " not in marks:  # Spaces take runs of tabs too.
        marks.append(" ")
    if len(job.needed) == 1 and " " in marks:  # A list of ids, which may hold spaces.
        marks.remove(" ")
    if job.data.separator_text:
        marks = [job.data.separator_text]
    # Our own output quotes in the usual way, whatever the training file did.
    as_before = job.data.quotes is True and not re.match("user,(rank,item|item,prediction)", text)
    quotes = {old.separator_text: old.quotes} if as_before else {}
    return [Dialect(mark, quotes.get(mark, job.data.quotes)) for mark in marks]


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


def _merit(rows: list[_Row], job: Job) -> tuple[bool, bool, bool, int, bool]:
    """The right separator gives rows of one width, and any header, ratings or times."""
    width, count = _usual_width(rows, len(job.needed))
    regular = 2 * count >= len(rows) > 0
    is_named = regular and _named_header(rows, job) is not None
    tails = [row.cells[2:8] for row in rows[-20:] if regular and job.has_full_rows]
    valued = sum(any(_is_value(cell) for cell in tail if cell) for tail in tails)
    return is_named, regular, 2 * valued > len(tails), count, width > 1


def _is_value(cell: str) -> bool:
    return number_in(cell) is not None or are_times([cell])


def _named_header(rows: list[_Row], job: Job) -> int | None:
    """The row that names most roles, and at least two, with nothing like a rating above it."""
    counts = []
    for row in rows[:_MAX_TITLES]:
        count = len(job.named(row.cells))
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
    in_turn = names == [str(k + 1) for k in range(len(names))]
    return in_turn or (quoted and len(set(names)) == len(names) and any(r.cells[-1] for r in rows))


def _is_title(row: _Row, width: int, job: Job) -> bool:
    """A line of words above the table, which cannot be a row that was cut short."""
    filled = [cell for cell in row.cells if cell]
    wordy = all(number_in(cell) is None for cell in filled)
    if row.cells[0].startswith(("#", "%", "sep=")):  # An id may start so too.
        return len(row.cells) != width or (wordy and width > 2) or len(filled) < min(width, 2)
    return wordy and len(filled) == 1 and job.has_full_rows


def _is_header(name: str, rows: list[_Row], job: Job) -> bool:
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
    if job.roles[0].name in job.named([cell for cell in first if len(cell) > 1]):
        return True
    return any(
        not re.match(NO_VALUE, cell) and column and None not in map(number_in, column)
        for cell, column in zip(first, columns, strict=True)
    )
