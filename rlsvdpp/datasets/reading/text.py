"""Delimited text, a block of lines at a time.

Arrow parses regular blocks, on threads. The csv module takes any other block row by row, because
it can follow a cell over several lines and say which line is at fault.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rlsvdpp.datasets.reading.layout import STAND_IN, find_layout
from rlsvdpp.datasets.reading.roles import Job
from rlsvdpp.datasets.reading.table import SAMPLE_ROWS, Block, Cells, is_decoded, shown
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import core_count
from rlsvdpp.runtime.progress import counted

MAX_LINE = 2**20
_BLOCK = 2**20
_MATRIX_START = re.compile(
    r"(?i)%%MatrixMarket matrix coordinate (real|integer|double|pattern) general *\n"
    r"(?:%.*\n| *\n)*+( *\d+\s+\d+\s+(\d{1,18}))"
)
_NETFLIX_START = re.compile(r"(\d+):\n(\d+(,[^,\n]+){0,2})$", re.MULTILINE)
_MAX_THREADS = 3
_BLOCKS_AHEAD = 12


class TextTable:
    row_word = "line"

    def __init__(
        self, name: str, stream: io.TextIOWrapper, job: Job, share_read: Callable[[], float]
    ) -> None:
        self.name, self._stream, self._share_read, self._job = name, stream, share_read, job
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        self._item: str | None = None
        self._rows_due: int | None = None
        text = self._next_text().lstrip("\ufeff")
        if start := _NETFLIX_START.match(text):
            self._item = start[1]
            header = ("user", "user,date", "user,rating,date")[start[2].count(",")]
            text = f"item,{header}\n" + self._with_items(text[start.start(2) :])
        if text[:14].lower() == "%%matrixmarket":
            if not (start := _MATRIX_START.match(text)):
                raise InputError(f"{name} is not a general MatrixMarket matrix of coordinates.")
            header = "user item" if start[1].lower() == "pattern" else "user item rating"
            text = f"{text[: start.start(2)]}{header}{text[start.end(2) :]}"
            self._rows_due = int(start[3])
        comments = re.match(r"(?:[#%].*\n)*", text)
        n_lines = SAMPLE_ROWS + (comments[0].count("\n") if comments else 0)
        head = list(islice(io.StringIO(text), n_lines))
        layout = find_layout(name, head, job)
        self.header, self.sample, self._dialect = layout.header, layout.sample, layout.dialect
        self._width = len(self.sample)
        self.form = asdict(self._dialect) | {"encoding": stream.encoding}
        self.remarks = (
            [f"skipped {counted(titles, 'title line')}"] if (titles := layout.n_titles) else []
        )
        self._first_line = layout.first_line + 1
        self._first_text = text[sum(map(len, head[: layout.first_line])) :]

    def blocks(self, positions: list[int]) -> Generator[Block, None, None]:
        pool = ThreadPoolExecutor(min(core_count(), _MAX_THREADS))
        waiting: deque[Future[Block]] = deque()
        text, line = self._first_text or self._next_text(), self._first_line
        try:
            while text:
                raw = text.encode(errors="surrogateescape")
                share = self._share_read()
                if self._rows_due is not None:
                    self._rows_due -= len(re.findall(r"(?m)^\s*\d", text))
                if self._rows_are_lines(raw):
                    waiting.append(pool.submit(self._regular_block, raw, line, positions, share))
                    line += int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")))
                else:
                    text = self._with_last_row_whole(text)
                    waiting.append(pool.submit(self._irregular_block, text, line, positions, share))
                    line += text.count("\n")
                if len(waiting) > _BLOCKS_AHEAD:
                    yield waiting.popleft().result()
                text = self._next_text()
            while waiting:
                yield waiting.popleft().result()
            if self._rows_due:
                raise EOFError("its line of sizes gives another number of entries")
        finally:
            pool.shutdown(cancel_futures=True)

    def _next_text(self) -> str:
        text = self._stream.read(_BLOCK) + self._next_line()
        return text if self._item is None else self._with_items(text)

    def _with_items(self, text: str) -> str:
        """Netflix Prize blocks as rows: a line such as `17:` gives the item of those below it."""
        first, *rest = re.split(r"(?m)^(\d+):$", text)
        items = [self._item, *rest[::2]]
        self._item = items[-1]
        blocks = zip(items, [first, *rest[1::2]], strict=True)
        return "".join(re.sub(r"(?m)^(?=.)", f"{item},", rows) for item, rows in blocks)

    def _next_line(self) -> str:
        line = self._stream.readline(MAX_LINE)
        if len(line) == MAX_LINE:
            raise InputError(
                f"{self.name} has a line longer than the limit of {MAX_LINE:,} characters. "
                "It should be text with one rating on each line."
            )
        return line

    def _with_last_row_whole(self, text: str) -> str:
        """The text, and any further lines that a quoted cell in it runs on to."""
        more: list[str] = []
        n_lines = text.count("\n")

        def lines() -> Iterator[str]:
            yield from io.StringIO(text)
            while line := self._next_line():
                more.append(line)
                yield line

        reader = self._dialect.reader(lines())
        try:
            for _ in reader:
                if reader.line_num >= n_lines:
                    break
        except csv.Error:
            pass  # Parsing the block meets the same fault, and reports it in its turn.
        return text + "".join(more)

    def _rows_are_lines(self, raw: bytes) -> bool:
        """Whether every quoted cell is well formed and closes on its own line."""
        if not self._dialect.quotes or b'"' not in raw:
            return True
        if self._dialect.delimiter == STAND_IN or (self._dialect.escape and b"\\" in raw):
            return False
        mark = rf"\x{ord(self._dialect.delimiter):02x}"
        cell = rf'(?:"(?:[^"\n]|"")*"| *(?:[^"\n {mark}][^\n{mark}]*)?)'
        whole = pa.Array.from_buffers(pa.binary(len(raw)), 1, [None, pa.py_buffer(raw)])
        found = pc.match_substring_regex(
            whole.cast(pa.binary()), rf"\A{cell}(?:[\n{mark}]{cell})*\z"
        )
        return bool(found[0].as_py())

    def _regular_block(self, raw: bytes, line: int, positions: list[int], share: float) -> Block:
        if columns := self._regular_columns(raw, positions):
            return Block(columns, range(line, line + len(columns[0])), share)
        return self._irregular_block(raw.decode(errors="surrogateescape"), line, positions, share)

    def _irregular_block(self, text: str, line: int, positions: list[int], share: float) -> Block:
        lines: list[int] = []
        columns: list[list[str]] = [[] for _ in positions]
        for number, cells in self._rows(text, line):
            lines.append(number)
            for column, position in zip(columns, positions, strict=True):
                column.append(cells[position])
        if self._job.roles[-1].kind == "text" and len(columns) > 1:  # A title may lose a letter.
            columns[-1] = [cell.encode(errors="replace").decode() for cell in columns[-1]]
        return Block([self._as_arrow(column, lines) for column in columns], np.array(lines), share)

    def _regular_columns(self, raw: bytes, positions: list[int]) -> list[Cells] | None:
        """The columns, if each line is one row of the right width."""
        separator = self._dialect.separator
        if separator == " " and any(gap in raw for gap in (b"  ", b"\n ", b"\t")):
            return None
        # Splitting at each colon, with an empty column between, saves rewriting the text.
        if separator == "::" and (columns := self._split(raw, ":", positions, step=2)):
            return columns
        if self._dialect.delimiter == STAND_IN:
            raw = raw.replace(separator.encode(), STAND_IN.encode())
        return self._split(raw, self._dialect.delimiter, positions, step=1)

    def _split(self, raw: bytes, mark: str, positions: list[int], step: int) -> list[Cells] | None:
        names = [str(k) for k in range((self._width - 1) * step + 1)]
        types = {names[position * step]: pa.string() for position in positions}
        types |= {name: pa.null() for k, name in enumerate(names) if k % step}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(raw),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(raw)),
                arrow_csv.ParseOptions(
                    delimiter=mark,
                    quote_char=self._dialect.quotes and '"',
                    ignore_empty_lines=False,
                ),
                arrow_csv.ConvertOptions(
                    column_types=types, include_columns=list(types), null_values=[""]
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = table.columns[: len(positions)]
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in columns]

    def _rows(self, text: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells, padded to the table's width."""
        lines = list(io.StringIO(text))
        reader = self._dialect.reader(lines)
        start = 0
        try:
            for cells in reader:
                end = reader.line_num
                if end > start + 1 or (cells and "\n" in cells[-1]):
                    # A stray quote would otherwise swallow the rows that follow it.
                    list(self._dialect.reader(lines[start:end], strict=True))
                if len(cells) == self._width:
                    yield first_line + start, cells
                elif not _is_comment(cells):
                    yield first_line + start, self._padded(cells, first_line + start, lines[start])
                start = end
        except csv.Error:
            raise self._bad_quote(
                first_line + start, "".join(lines[start : reader.line_num])
            ) from None

    def _bad_quote(self, number: int, row: str) -> InputError:
        advice = "Close it, or set data.quotes=false if quotes are plain text throughout"
        if '\\"' in row and not self._dialect.escape:
            advice = 'If \\" stands for a quote inside a cell, set data.quotes=backslash'
        problem = f"a quote in {shown(row.strip())} is not closed properly"
        return InputError(f"{self.name}, line {number}: {problem}. {advice}.")

    def _padded(self, cells: list[str], number: int, line: str) -> list[str]:
        if '\\"' in line and self._dialect.quotes is True:
            raise self._bad_quote(number, line)
        if any(cell.strip() for cell in cells[self._width :]):
            cause = "A cell that holds the separator needs quotes"
        elif (
            self._job.has_full_rows
            and len(cells) < self._width
            and line.strip()
            and line[-1] != "\n"
        ):
            cause = "The file seems to be cut off"
        else:
            return cells + [""] * (self._width - len(cells))
        raise InputError(
            f"{self.name}, line {number}: {shown(line.strip())} fills {len(cells)} columns, "
            f"and the table has {self._width}. {cause}."
        )

    def _as_arrow(self, cells: list[str], lines: list[int]) -> Cells:
        if self._dialect.delimiter == STAND_IN:
            cells = [cell.replace(STAND_IN, self._dialect.separator) for cell in cells]
        try:
            return pa.array(cells, pa.string())
        except UnicodeError:
            row = next(k for k, cell in enumerate(cells) if not is_decoded(cell))
            raise InputError(
                f"{self.name}, line {lines[row]}: {shown(cells[row])} is not in the encoding "
                f"{self._stream.encoding}. Set data.encoding, such as cp1252 (Western Windows) "
                "or gbk (Chinese)."
            ) from None


def _is_comment(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith("# ")
