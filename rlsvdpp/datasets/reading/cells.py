"""Arrow arrays of cells, and the columns that make NumPy arrays of them.

Arrow imports pandas, which takes longer than reading a million ratings, as soon as it converts a
Python value or makes a NumPy array. The paths that clean text files take do neither.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.roles import Job, Role
from rlsvdpp.datasets.reading.table import shown
from rlsvdpp.runtime.arrays import Array, Mask

Cells = Any
"""An Arrow array."""


class CellError(Exception):
    """A cell that cannot be used. `problem` completes a sentence that starts with its value."""

    def __init__(self, row: int, value: object, problem: str) -> None:
        self.row, self.value, self.problem = row, value, problem

    def about(self, role: str) -> str:
        return f"the {role} {shown(self.value)} {self.problem}"


class Column(ABC):
    """Takes a role's filled cells, a block at a time."""

    def __init__(self, role: Role, job: Job) -> None:
        self.role, self.job, self._values = role, job, bytearray()
        self.count = 0
        """The cells in earlier blocks, which the caller keeps."""
        self.remark = ""
        """How the cells were understood, once finished."""
        self.found: dict[str, str | None] = {}
        """The keys of `data` that the cells settled."""

    @abstractmethod
    def add(self, cells: Cells) -> None: ...

    @abstractmethod
    def finish(self) -> Array: ...

    def _refuse(self, bad: Mask, cells: Cells, problem: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            raise CellError(self.count + row, cells[row], problem)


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


def is_text(cells: Cells) -> bool:
    return bool(cells.type == pa.string())
