"""Delimited text, a block of lines at a time.

Arrow parses regular blocks, on threads. The csv module takes any other block row by row, because
it can follow a stray quote and say which line is at fault.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rlsvdpp.datasets.reading.cells import Cells, matches, view
from rlsvdpp.datasets.reading.layout import STAND_IN, Dialect, find_layout
from rlsvdpp.datasets.reading.rewriting import as_delimited
from rlsvdpp.datasets.reading.roles import Job
from rlsvdpp.datasets.reading.table import (
    SAMPLE_ROWS,
    Block,
    Blocks,
    Places,
    Table,
    is_decoded,
    shown,
)
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import core_count
from rlsvdpp.runtime.progress import counted

MAX_LINE = 2**20
_BLOCK = 2**20
_MAX_THREADS = 3
_BLOCKS_AHEAD = 6
_USUAL_LINES_IN_A_CELL = 1000


def text_table(
    name: str, stream: io.TextIOWrapper, job: Job, share_read: Callable[[], float]
) -> Table:
    def next_line() -> str:
        if len(line := stream.readline(MAX_LINE)) == MAX_LINE:
            raise InputError(
                f"{name} has a line longer than the limit of {MAX_LINE:,} characters. "
                "It should be text with one rating on each line."
            )
        return line

    def blocks(positions: list[int]) -> Blocks:
        parser = _Parser(name, layout.dialect, len(layout.sample), positions, job, stream.encoding)
        rows = chain([first[sum(map(len, head[: layout.first_line])) :]], texts)
        return parser.blocks(rows, layout.first_line + 1, iter(next_line, ""), share_read)

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    texts = as_delimited(name, iter(lambda: stream.read(_BLOCK) + next_line(), ""))
    first = next(texts)
    comments = re.match(r"(?:[#%].*\n)+", first)
    n_lines = SAMPLE_ROWS + (comments[0].count("\n") if comments else 0)
    head = list(islice(io.StringIO(first), n_lines))
    layout = find_layout(name, head, job)
    form = asdict(layout.dialect) | {"encoding": stream.encoding}
    remarks = [f"skipped {counted(layout.n_titles, 'title line')}"] if layout.n_titles else []
    return Table(name, "line", layout.header, layout.sample, blocks, form, remarks)


@dataclass(frozen=True)
class _Parser:
    name: str
    dialect: Dialect
    width: int
    positions: list[int]
    job: Job
    encoding: str

    def blocks(
        self, texts: Iterable[str], line: int, more: Iterator[str], share_read: Callable[[], float]
    ) -> Blocks:
        """`more` gives the lines after the latest text, to which a quoted cell may run on."""
        waiting: deque[Future[Block]] = deque()
        with ThreadPoolExecutor(min(core_count(), _MAX_THREADS)) as pool:
            for text in filter(None, texts):
                if self.dialect.quotes and '"' in text and text.count('"') % 2:
                    text += "".join(_to_closing_quote(more))
                raw = text.encode(errors="surrogateescape")
                if self._quotes_are_regular(raw):
                    waiting.append(pool.submit(self._by_arrow, raw, line, share_read()))
                    line += _count_lines(raw)
                else:
                    while waiting:  # So that the first fault is the one reported.
                        yield waiting.popleft().result()
                    yield self._by_rows(lines := list(io.StringIO(text)), line, share_read(), more)
                    line += len(lines)
                if len(waiting) > _BLOCKS_AHEAD:
                    yield waiting.popleft().result()
            yield from (block.result() for block in waiting)

    def _quotes_are_regular(self, raw: bytes) -> bool:
        """Whether every quoted cell is well formed and closed."""
        if not self.dialect.quotes or b'"' not in raw:
            return True
        if self.dialect.delimiter == STAND_IN or (self.dialect.escape and b"\\" in raw):
            return False
        mark = rf"\x{ord(self.dialect.delimiter):02x}"
        cell = rf'(?:"(?:[^"]|"")*"| *(?:[^"\n {mark}][^\n{mark}]*)?)'
        whole = pa.Array.from_buffers(pa.binary(len(raw)), 1, [None, pa.py_buffer(raw)])
        return bool(matches(whole.cast(pa.binary()), rf"\A{cell}(?:[\n{mark}]{cell})*\z")[0])

    def _by_arrow(self, raw: bytes, line: int, share: float) -> Block:
        for plain, mark, step in self._spellings(raw):
            types = {position * step: pa.string() for position in self.positions}
            gaps = {k: pa.null() for k in range((self.width - 1) * step) if k % step}
            if columns := self._split(plain, mark, step, types | gaps):
                places: Places = range(line, line + len(columns[0]))
                if b'"' in plain and len(places) < _count_lines(plain):  # Cells of several lines.
                    every = self._split(plain, mark, 1, dict.fromkeys(range(self.width), "binary"))
                    breaks = sum(view(pc.count_substring(each, "\n"), np.int32) for each in every)
                    places = np.asarray(places) + np.cumsum(breaks) - breaks
                return Block(columns[: len(types)], places, share)
        return self._by_rows(list(io.StringIO(raw.decode(errors="surrogateescape"))), line, share)

    def _spellings(self, raw: bytes) -> Iterator[tuple[bytes, str, int]]:
        """The text with a separator of one byte, and how many of those stand between two cells."""
        separator, mark = self.dialect.separator, self.dialect.delimiter
        if separator == "::":  # Splitting at each colon saves rewriting the text.
            yield raw, ":", 2
        if mark == STAND_IN:
            yield raw.replace(separator.encode(), mark.encode()), mark, 1
        elif mark != " " or not any(gap in raw for gap in (b"  ", b"\n ", b"\t")):
            yield raw, mark, 1
        elif b'"' not in raw:  # Aligned columns.
            yield b"\n".join(map(b" ".join, map(bytes.split, raw.split(b"\n")))), mark, 1

    def _split(self, raw: bytes, mark: str, step: int, types: dict[int, object]) -> list[Cells]:
        """Those columns, or none unless each row has the right width."""
        names = [str(k) for k in range((self.width - 1) * step + 1)]
        chosen = {names[k]: kind for k, kind in types.items()}
        reading = arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(raw))
        parsing = arrow_csv.ParseOptions(delimiter=mark, ignore_empty_lines=False)
        parsing.newlines_in_values = has_quotes = bool(self.dialect.quotes) and b'"' in raw
        parsing.quote_char = has_quotes and '"'
        cells = arrow_csv.ConvertOptions(column_types=chosen, include_columns=list(chosen))
        cells.null_values, cells.check_utf8 = [""], not raw.isascii()
        try:
            table = arrow_csv.read_csv(pa.BufferReader(raw), reading, parsing, cells)
        except pa.ArrowInvalid:
            return []
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _by_rows(
        self, lines: list[str], line: int, share: float, more: Iterable[str] = ()
    ) -> Block:
        """`lines` gains any further ones that its last row takes."""
        rows = dict(self._rows(lines, line, more))
        columns = [[cells[position] for cells in rows.values()] for position in self.positions]
        if self.job.roles[-1].kind == "text" and len(columns) > 1:  # A title may lose a letter.
            columns[-1] = [cell.encode(errors="replace").decode() for cell in columns[-1]]
        places = np.array(list(rows))
        return Block([self._as_arrow(column, places) for column in columns], places, share)

    def _rows(self, lines: list[str], line: int, more: Iterable[str]) -> Iterator[tuple[int, list]]:
        """Each row's line number and cells, padded to the table's width."""

        def further() -> Iterator[str]:
            for text in more:
                lines.append(text)
                yield text

        reader, start = self.dialect.reader(chain(lines, further())), 0
        try:
            for cells in reader:
                end = reader.line_num
                if end > start + 1 or (cells and "\n" in cells[-1]):
                    # A stray quote would otherwise swallow the rows that follow it.
                    list(self.dialect.reader(lines[start:end], strict=True))
                if len(cells) == self.width:
                    yield line + start, cells
                elif len(cells) != 1 or not cells[0].startswith("# "):
                    yield line + start, self._padded(cells, line + start, lines[start])
                if (start := end) == len(lines):
                    return
        except csv.Error:
            raise self._bad_quote(line + start, "".join(lines[start : reader.line_num])) from None

    def _padded(self, cells: list[str], number: int, line: str) -> list[str]:
        if '\\"' in line and self.dialect.quotes is True:
            raise self._bad_quote(number, line)
        has_extra = any(cell.strip() for cell in cells[self.width :])
        is_cut = len(cells) < self.width and line.strip() and not line.endswith("\n")
        if not (has_extra or (is_cut and self.job.has_full_rows)):
            return cells + [""] * (self.width - len(cells))
        problem = (
            f"{shown(line.strip())} fills {len(cells)} columns, and the table has {self.width}"
        )
        if has_extra:
            raise self._error(number, f"{problem}. A cell that holds the separator needs quotes")
        raise self._error(number, f"{problem}. The file seems to be cut off")

    def _bad_quote(self, number: int, row: str) -> InputError:
        advice = "Close it, or set data.quotes=false if quotes are plain text throughout"
        if '\\"' in row and not self.dialect.escape:
            advice = 'If \\" stands for a quote inside a cell, set data.quotes=backslash'
        return self._error(
            number, f"a quote in {shown(row.strip())} is not closed properly. {advice}"
        )

    def _as_arrow(self, cells: list[str], places: Places) -> Cells:
        if self.dialect.delimiter == STAND_IN:
            cells = [cell.replace(STAND_IN, self.dialect.separator) for cell in cells]
        try:
            return pa.array(cells, pa.string())
        except UnicodeError:
            row = next(k for k, cell in enumerate(cells) if not is_decoded(cell))
            problem = f"{shown(cells[row])} is not in the encoding {self.encoding}"
            advice = "Set data.encoding, such as cp1252 (Western Windows) or gbk (Chinese)"
            raise self._error(places[row], f"{problem}. {advice}") from None

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}.")


def _to_closing_quote(lines: Iterator[str]) -> Iterator[str]:
    for line in islice(lines, _USUAL_LINES_IN_A_CELL):
        yield line
        if line.count('"') % 2:
            return


def _count_lines(raw: bytes) -> int:
    """Several times faster than bytes.count."""
    return int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n"))) + (raw[-1:] != b"\n")
