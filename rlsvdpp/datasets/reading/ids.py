"""Ids, which are text whatever their column's type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.roles import Job, Role
from rlsvdpp.datasets.reading.table import (
    CellError,
    Cells,
    Places,
    cast,
    matches,
    refuse_first,
    shown,
    view,
)
from rlsvdpp.runtime.arrays import Codes

_DAMAGE = {
    # How Excel saves a number of twelve digits or more.
    r"^\d([.,]\d+)?[Ee]\+[1-9]\d$": "was rounded by a spreadsheet",
    # #NAME?, #N/A, #DIV/0! and the rest, in any language.
    r"^(#[^a-z\d][^a-z1-9]*[!?]|#[^a-z\d][/.][^a-z\d]\.?|#{3,}|Err: ?\d{3}"
    r"|#(NV|SAKNAS|YOK|PUUTTUU|HIÁNYZIK|NENÍ_K_DISPOZICI|GETTING_DATA))$": (
        "is a spreadsheet's error value"
    ),
}


class Coder:
    """Numbers the distinct values of a column that arrives in blocks."""

    def __init__(self) -> None:
        self.distinct: Cells = pa.nulls(0, pa.large_string())
        self._codes = bytearray()
        self._waiting: list[Cells] = []
        self._n_waiting = 0

    def add(self, texts: Cells) -> None:
        self._waiting.append(texts.cast(pa.large_string()))
        self._n_waiting += len(texts)
        # Each round hashes the known values again, so rounds get rarer as those grow.
        if self._n_waiting >= 3 * len(self.distinct):
            self._encode()

    def codes(self) -> Codes:
        """Each row's place in `distinct`."""
        self._encode()
        return np.frombuffer(self._codes, np.int32)

    def _encode(self) -> None:
        if self._n_waiting:
            chunks = pa.chunked_array([self.distinct, *self._waiting]).dictionary_encode().chunks
            for chunk in chunks[1 if len(self.distinct) else 0 :]:
                self._codes += view(chunk.indices, np.int32).data
            self.distinct = chunks[-1].dictionary
        self._waiting, self._n_waiting = [], 0


class IdColumn:
    def __init__(self, role: Role, job: Job) -> None:
        self._role, self._coder = role, Coder()
        self.remark = ""
        self.found: dict[str, str] = {}
        self.fault: tuple[int, str] | None = None
        """The code of an id that cannot be used, and why."""

    def add(self, cells: Cells, places: Places) -> None:
        # pandas turns whole numbers into floats readily.
        if self._role.kind == "id" and pa.types.is_floating(cells.type):
            numbers = view(cells.cast(pa.float64()), np.float64)
            largest = 2.0 ** (np.finfo(f"f{cells.type.byte_width}").nmant + 1)
            inexact = (numbers != np.rint(numbers)) | (abs(numbers) > largest)
            refuse_first(inexact, cells, places, "is not an exact whole number. Store ids as text")
            cells = pa.array(numbers.astype(np.int64))
        texts = cast(cells, pa.string())
        if texts is None:
            raise CellError(places[0], cells[0], "is neither text nor a number")
        self._coder.add(texts)

    @property
    def size(self) -> int:
        """Roughly the bytes that the distinct ids will take."""
        return 3 * self._coder.distinct.nbytes + 200 * len(self._coder.distinct)

    def finish(self) -> Codes:
        """Each row's place in `ids`."""
        codes, distinct = self._coder.codes(), self._coder.distinct
        text = bytes(distinct.buffers()[2] or b"")
        may_be_odd = self._role.kind == "id" and any(mark in text for mark in b"#+:.")
        for pattern, damage in _DAMAGE.items() if may_be_odd else ():
            if (bad := matches(distinct, pattern)).any():
                code = int(bad.argmax())
                problem = f"{damage}, which merges ids. Export the original column as text"
                self.fault = code, f"the {self._role.name} {shown(distinct[code])} {problem}"
        may_merge = may_be_odd and not (self._role.verbatim or self.fault)
        if may_merge and _mixes_floats_in(distinct):
            whole = pc.replace_substring_regex(
                distinct, r"^(-?\d+)\.0+$", r"\1"
            ).dictionary_encode()
            codes, distinct = view(whole.indices, np.int32)[codes], whole.dictionary
            self.remark = "ids like 6.0 read as 6"
        self.ids = np.array(distinct.to_pylist(), object)
        return codes


def _mixes_floats_in(ids: Cells) -> bool:
    """Whether these are mostly whole numbers, some written as floats, and no real decimals."""
    if not (n_floats := matches(ids, r"^-?\d+\.0+$").sum()):
        return False
    n_whole = matches(ids, r"^-?\d+$").sum()
    has_decimals = matches(ids, r"^-?\d+\.\d*[1-9]").any()
    return bool(n_whole and 2 * (n_whole + n_floats) > len(ids) and not has_decimals)
