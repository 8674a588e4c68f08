"""Ids, which are text whatever their column's type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.cells import CellError, Cells, Column, cast, matches, view
from rlsvdpp.datasets.reading.roles import Job, Role
from rlsvdpp.runtime.arrays import Codes

_DAMAGE = {
    # How Excel saves a number of twelve digits or more.
    "was rounded by a spreadsheet": r"^\d([.,]\d+)?[Ee]\+[1-9]\d$",
    # #NAME?, #N/A, #DIV/0! and the rest, in any language.
    "is a spreadsheet's error value": r"^(#[^a-z\d][^a-z1-9]*[!?]|#[^a-z\d][/.][^a-z\d]\.?|#{3,}"
    r"|Err: ?\d{3}|#(NV|SAKNAS|YOK|PUUTTUU|HIÁNYZIK|NENÍ_K_DISPOZICI|GETTING_DATA))$",
}


class TextColumn(Column):
    """Gives each cell's place in `distinct`."""

    def __init__(self, role: Role, job: Job) -> None:
        super().__init__(role, job)
        self.distinct: Cells = pa.nulls(0, pa.large_string())
        self._waiting: list[Cells] = []

    def add(self, cells: Cells) -> None:
        if (texts := cast(cells, pa.string())) is None:
            raise CellError(self.count, cells[0], "is neither text nor a number")
        self._waiting.append(texts.cast(pa.large_string()))
        # Each round hashes the known values again, so rounds get rarer as those grow.
        if sum(map(len, self._waiting)) >= 3 * len(self.distinct):
            self._encode()

    def finish(self) -> Codes:
        if self._waiting:
            self._encode()
        return np.frombuffer(self._values, np.int32)

    def _encode(self) -> None:
        chunks = pa.chunked_array([self.distinct, *self._waiting]).dictionary_encode().chunks
        for chunk in chunks[1 if len(self.distinct) else 0 :]:
            self._values += view(chunk.indices, np.int32).data
        self.distinct, self._waiting = chunks[-1].dictionary, []


class IdColumn(TextColumn):
    def add(self, cells: Cells) -> None:
        if pa.types.is_floating(cells.type):  # pandas turns whole numbers into floats readily.
            numbers = view(cells.cast(pa.float64()), np.float64)
            largest = 2.0 ** (np.finfo(f"f{cells.type.byte_width}").nmant + 1)
            inexact = (numbers != np.rint(numbers)) | (abs(numbers) > largest)
            self._refuse(inexact, cells, "is not an exact whole number. Store ids as text")
            cells = pa.array(numbers.astype(np.int64))
        super().add(cells)

    def finish(self) -> Codes:
        codes, ids = super().finish(), self.distinct
        text = bytes(ids.buffers()[2] or b"")
        if not any(mark in text for mark in b"#+:."):  # Most ids need no closer look.
            return codes
        for damage, pattern in _DAMAGE.items():
            if (bad := matches(ids, pattern)).any():
                problem = f"{damage}, which merges ids. Export the original column as text"
                raise CellError(int(bad[codes].argmax()), ids[int(bad.argmax())], problem)
        if self.role.verbatim or not _mixes_floats_in(ids):
            return codes
        whole = pc.replace_substring_regex(ids, r"^(-?\d+)\.0+$", r"\1").dictionary_encode()
        self.distinct, self.remark = whole.dictionary, "ids like 6.0 read as 6"
        return view(whole.indices, np.int32)[codes]


def _mixes_floats_in(ids: Cells) -> bool:
    """Whether these are mostly whole numbers, some written as floats, and no real decimals."""
    n_floats, n_whole = matches(ids, r"^-?\d+\.0+$").sum(), matches(ids, r"^-?\d+$").sum()
    are_mixed = n_floats and n_whole and 2 * (n_whole + n_floats) > len(ids)
    return bool(are_mixed and not matches(ids, r"^-?\d+\.\d*[1-9]").any())
