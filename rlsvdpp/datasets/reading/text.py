"""Delimited text, a block of lines at a time.

Arrow parses regular blocks, on threads. The csv module takes any other block row by row, because
it can follow a cell over several lines and say which line is at fault.
"""

import csv
import io
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import pyarrow as pa
from pyarrow import csv as arrow_csv

from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.reading.layout import STAND_IN, find_layout
from rlsvdpp.datasets.reading.table import Block, Cells, shown
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import core_count

MAX_LINE = 2**20
MAX_COLUMNS = 10_000
_BLOCK = 2**20
_HEAD_LINES = 200
_MAX_THREADS = 3
_BLOCKS_AHEAD = 12


class TextTable:
    row_word = "line"

    def __init__(
        self,
        name: str,
        stream: io.TextIOWrapper,
        data: DataConfig,
        needed: tuple[str, ...],
        share_read: Callable[[], float],
    ) -> None:
        self.name, self._stream, self._share_read = name, stream, share_read
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        text = self._next_text().lstrip("\ufeff")
        head = list(islice(io.StringIO(text), _HEAD_LINES))
        layout = find_layout(name, head, data, needed)
        self.header, self.sample, self._dialect = layout.header, layout.sample, layout.dialect
        self._width = len(self.header or self.sample)
        if self._width > MAX_COLUMNS:
            raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns.")
        self.remarks = [f"{layout.n_titles} title line(s) skipped"] if layout.n_titles else []
        self._first_line = layout.first_line + 1
        self._first_text = text[sum(map(len, head[: layout.first_line])) :]

    def blocks(self, positions: list[int]) -> Generator[Block, None, None]:
        pool = ThreadPoolExecutor(min(core_count(), _MAX_THREADS))
        waiting: deque[Future[Block]] = deque()
        text, line = self._first_text or self._next_text(), self._first_line
        try:
            while text:
                quoted = self._dialect.quotes and '"' in text
                if quoted:
                    text = self._with_last_row_whole(text)
                waiting.append(pool.submit(self._parsed, text, line, positions, self._share_read()))
                if len(waiting) > _BLOCKS_AHEAD:
                    yield waiting.popleft().result()
                line += text.count("\n")
                text = self._next_text()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _next_text(self) -> str:
        return self._stream.read(_BLOCK) + self._next_line()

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
        if self._quotes_are_simple(text):
            return text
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

    def _quotes_are_simple(self, text: str) -> bool:
        """Whether every quoted cell closes on its own line."""
        import pyarrow.compute as pc

        if self._dialect.delimiter == STAND_IN or (not text.isascii() and not _encodes(text)):
            return False
        mark = rf"\x{ord(self._dialect.delimiter):02x}"
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n {mark}][^\n{mark}]*| [^"\n{mark}]*|)'
        pattern = rf"\A{cell}(?:[\n{mark}]{cell})*\z"
        raw = text.encode()
        whole = pa.Array.from_buffers(pa.binary(len(raw)), 1, [None, pa.py_buffer(raw)])
        return bool(pc.match_substring_regex(whole.cast(pa.binary()), pattern)[0].as_py())

    def _parsed(self, text: str, line: int, positions: list[int], share: float) -> Block:
        if columns := self._regular_columns(text, positions):
            return Block(columns, range(line, line + len(columns[0])), share)
        lines, rows = [], []
        for number, cells in self._rows(text, line):
            lines.append(number)
            rows.append(cells)
        return Block([self._column(rows, lines, position) for position in positions], lines, share)

    def _regular_columns(self, text: str, positions: list[int]) -> list[Cells] | None:
        """The columns, if each line is one row of the right width."""
        separator, quotes = self._dialect.separator, self._dialect.quotes
        if quotes and '"' in text and not self._quotes_are_simple(text):
            return None
        if separator == " " and any(gap in text for gap in ("  ", "\n ", "\t")):
            return None
        raw = text.encode(errors="surrogateescape")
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
            raise InputError(
                f"{self.name}, line {first_line + start}: a quote in {shown(lines[start].strip())} "
                "is not closed properly. If quotes are plain text here, set data.quotes=false."
            ) from None

    def _padded(self, cells: list[str], number: int, line: str) -> list[str]:
        count = f"has {len(cells)} cells where {self._width} are expected"
        place = f"{self.name}, line {number}: {shown(line.strip())}"
        if any(cell.strip() for cell in cells[self._width :]):
            raise InputError(f"{place} {count}. A cell that holds the separator needs quotes.")
        return cells + [""] * (self._width - len(cells))

    def _column(self, rows: list[list[str]], lines: list[int], position: int) -> Cells:
        cells = [row[position] for row in rows]
        if self._dialect.delimiter == STAND_IN:
            cells = [cell.replace(STAND_IN, self._dialect.separator) for cell in cells]
        try:
            return pa.array(cells, pa.string())
        except UnicodeError:
            row = next(k for k, cell in enumerate(cells) if not _encodes(cell))
            value = cells[row].encode(errors="surrogateescape").decode(errors="replace")
            raise InputError(
                f"{self.name}, line {lines[row]}: {shown(value)} is not {self._stream.encoding} "
                "text. Set data.encoding, such as cp1252 (Western Windows) or gbk (Chinese)."
            ) from None


def _is_comment(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith("# ")


def _encodes(text: str) -> bool:
    try:
        text.encode()
    except UnicodeError:
        return False
    return True
