"""Ids, which are text whatever their column's type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.table import CellError, Cells, Places, cast, refuse_first, view
from rlsvdpp.runtime.arrays import Codes

_ROUNDED = r"^\d[.,]\d{1,5}E\+[1-9]\d$"  # How Excel saves a number of twelve digits or more.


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
    def __init__(self) -> None:
        self._coder = Coder()

    def add(self, cells: Cells, places: Places) -> None:
        if pa.types.is_floating(cells.type):  # pandas turns whole numbers into floats readily.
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

    def finish(self) -> tuple[Codes, list[str]]:
        """Each row's code, and the distinct ids."""
        codes, distinct = self._coder.codes(), self._coder.distinct
        if rounded := distinct.filter(pc.match_substring_regex(distinct, _ROUNDED)):
            problem = "was rounded by a spreadsheet, which merges ids. Export that column as text"
            raise CellError(None, rounded[0], problem)
        return codes, distinct.to_pylist()
