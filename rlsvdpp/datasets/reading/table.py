"""What every source of rows looks like, and what its first cells can tell."""

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rlsvdpp.runtime.arrays import Array

Places = Sequence[int] | Array
"""Each row's line or row number."""

SAMPLE_ROWS = 200
EARLIEST_TIME = 1e7
"""Numbers this large are times, not ratings."""
NO_VALUE = r"(?i)^(|#?n/?a|nan|nat|null|none|<na>|\\N|[?-])$"
"""How programs and people write a missing number."""
SKIP = "To skip and count such rows, set data.skip_incomplete=true"
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_DATE = re.compile(
    r"(?i)\d[-/.]\d\d?[-/.]\d|\d:\d\d"
    r"|[a-z]{3}[-., ]+\d+(st|nd|rd|th)?[-, ]+\d|\d[- ][a-z]{3,9}[-., ]+\d"
)


class Block(NamedTuple):
    columns: list[Any]
    """Arrow arrays."""
    places: Places
    share: float
    """How much of the source has been read, from 0 to 1; 0 where that is unknown."""


Blocks = Generator[Block, None, None]


@dataclass
class Table:
    name: str
    row_word: str
    header: list[str] | None
    sample: list[list[str]]
    """The first cells of each column, as text."""
    blocks: Callable[[list[int]], Blocks]
    """The rows of the columns at those positions."""
    form: dict[str, Any] = field(default_factory=dict)
    """The keys of `data` that describe the source, such as its separator."""
    remarks: list[str] = field(default_factory=list)
    """What the user should know about how the source was read."""

    def label(self, position: int) -> str:
        """A column's name, or else its position from 0, as data.columns takes them."""
        name = self.header[position] if self.header else ""
        return shown(name) if name else str(position)

    @property
    def reshape_advice(self) -> str:
        advice = " If the table has a column for each item, reshape it to one rating in each row."
        return advice if len(self.sample) > 8 else ""


def number_in(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def are_times(cells: list[str]) -> bool:
    """Whether nearly all the filled cells are dates or Unix times."""
    filled = [cell[:60] for cell in cells if cell]
    timed = [c for c in filled if (number_in(c) or 0) >= EARLIEST_TIME or _DATE.search(c)]
    return len(timed) >= 0.9 * len(filled)


def is_decoded(text: str) -> bool:
    """Whether the text is free of bytes that did not suit the file's encoding."""
    return not re.search("[\udc80-\udcff]", text)


def shown(value: object) -> str:
    """A user's value for a message: quoted, on one line and short."""
    text = str(value).encode(errors="replace").decode()
    return repr(text if len(text) <= 40 else text[:39] + "…")
