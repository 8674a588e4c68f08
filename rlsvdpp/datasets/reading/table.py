"""What every source of rows looks like, and small helpers for Arrow cells.

Arrow imports pandas, which takes longer than reading a million ratings, as soon as it converts a
Python value or makes a NumPy array. The paths that clean text files take do neither.
"""

import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.runtime.arrays import Array, Mask

Cells = Any
"""An Arrow array."""
Places = Sequence[int] | Array
"""Each row's line or row number."""

SAMPLE_ROWS = 200
EARLIEST_TIME = 1e7
"""Numbers this large are times, not ratings."""
NO_VALUE = r"(?i)^(|#?n/?a|nan|nat|null|none|<na>|\\N|[?-])$"
"""How programs and people write a missing number."""
SKIP = "To skip and count such rows, set data.skip_incomplete=true"
WIDE = 8
RESHAPE = " If each item has a column of its own, reshape the table to one rating in each row."
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_DATE = re.compile(
    r"(?i)\d[-/.]\d\d?[-/.]\d|\d:\d\d"
    r"|[a-z]{3}[-., ]+\d+(st|nd|rd|th)?[-, ]+\d|\d[- ][a-z]{3,9}[-., ]+\d"
)


@dataclass(frozen=True)
class Block:
    """Some rows of the chosen columns."""

    columns: list[Cells]
    places: Places
    share: float
    """How much of the source has been read, from 0 to 1; 0 where that is unknown."""


class Table(Protocol):
    name: str
    row_word: str
    header: list[str] | None
    sample: list[list[str]]
    """The first cells of each column, as text."""
    form: dict[str, Any]
    """The keys of `data` that describe the source, such as its separator."""
    remarks: list[str]
    """What the user should know about how the source was read."""

    def blocks(self, positions: list[int]) -> Generator[Block, None, None]: ...


class CellError(Exception):
    """A cell that cannot be used. `problem` completes a sentence that starts with its value."""

    def __init__(self, place: int, value: object, problem: str) -> None:
        self.place, self.value, self.problem = place, value, problem


def refuse_first(bad: Mask, cells: Cells, places: Places, problem: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise CellError(places[row], cells[row], problem)


def view(cells: Cells, dtype: type) -> Array:
    """Cells of that type without nulls, as a NumPy array on the same memory."""
    if not len(cells):
        return np.empty(0, dtype)
    return np.frombuffer(cells.buffers()[1], dtype, cells.offset + len(cells))[cells.offset :]


def matches(texts: Cells, pattern: str) -> Mask:
    return view(pc.match_substring_regex(texts, pattern).cast(pa.uint8()), np.bool_)


def cast(cells: Cells, kind: Any) -> Cells | None:
    """The cells as that type, or None unless all of them convert."""
    try:
        cells[:8].cast(kind)  # A failing cast is slow, since it goes on to the end.
        return cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def number_in(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def are_times(cells: list[str]) -> bool:
    """Whether nearly all the filled cells are dates or Unix times."""
    filled = [cell[:60] for cell in cells if cell]
    timed = [c for c in filled if (number_in(c) or 0) >= EARLIEST_TIME or _DATE.search(c)]
    return len(timed) >= 0.9 * len(filled)


def is_text(cells: Cells) -> bool:
    return bool(cells.type == pa.string())


def is_decoded(text: str) -> bool:
    """Whether the text is free of bytes that did not suit the file's encoding."""
    return not re.search("[\udc80-\udcff]", text)


def shown(value: object) -> str:
    """A user's value for a message: quoted, on one line and short."""
    text = str(value).encode(errors="replace").decode()
    return repr(text if len(text) <= 40 else text[:39] + "…")
