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

from rlsvdpp.runtime.arrays import Array, Mask

Cells = Any
"""An Arrow array."""
Places = Sequence[int] | Array
"""Each row's line or row number."""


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
    """The first cells of each column as text, where there is no header."""
    remarks: list[str]
    """What the user should know about how the source was read."""

    def blocks(self, positions: list[int]) -> Generator[Block, None, None]: ...


class CellError(Exception):
    """A cell that cannot be used. `problem` completes a sentence that starts with its value."""

    def __init__(self, place: int | None, value: object, problem: str) -> None:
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


def cast(cells: Cells, kind: Any) -> Cells | None:
    """The cells as that type, or None unless all of them convert."""
    try:
        cells[:8].cast(kind)  # A failing cast is slow, since it goes on to the end.
        return cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def counts_rows(cells: list[str], first: int) -> bool:
    return cells == [str(first + k) for k in range(len(cells))]


def is_text(cells: Cells) -> bool:
    return bool(cells.type == pa.string())


def is_decoded(text: str) -> bool:
    """Whether the text is free of bytes that did not suit the file's encoding."""
    return not re.search("[\udc80-\udcff]", text)


def shown(value: object) -> str:
    """A user's value for a message: quoted, on one line and short."""
    text = str(value).encode(errors="replace").decode()
    return repr(text if len(text) <= 40 else text[:39] + "…")
