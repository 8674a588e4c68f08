"""Numbers in cells, and a column of them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.roles import Job, Role
from rlsvdpp.datasets.reading.table import (
    NO_VALUE,
    SKIP,
    CellError,
    Cells,
    Places,
    cast,
    is_text,
    matches,
    refuse_first,
    view,
)
from rlsvdpp.runtime.arrays import Floats

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SET_DECIMAL = "Set data.decimal to comma or point"


def plain_numbers(cells: Cells) -> Floats | None:
    """The cells' values, if all are numbers as a program writes them."""
    if pa.types.is_integer(cells.type):
        return view(cells.cast(pa.float64(), safe=False), np.float64)
    if pa.types.is_decimal(cells.type) or cells.type == pa.float32():
        cells = cells.cast(pa.string())  # So that 3.7 is the 3.7 of a text file.
    numbers = cast(cells, pa.float64())
    return None if numbers is None else view(numbers, np.float64)


def written_numbers(texts: Cells, decimal: str | None) -> Floats:
    """Numbers as people write them, with NaN for other text. Unless told, a comma is decimal."""
    encoded = texts.dictionary_encode()
    texts = pc.replace_substring(encoded.dictionary, "−", "-")
    for word, digit in ("false", "0"), ("true", "1"):
        texts = pc.replace_substring_regex(texts, f"(?i)^{word}$", digit)
    grouping = {"comma": r"[.\pZ']", "point": r"[,\pZ']", None: r"[\pZ']"}[decimal]
    grouped = pc.match_substring_regex(texts, rf"^[+-]?[1-9]\d?\d?({grouping}\d{{3}})+([.,]\d*)?$")
    texts = pc.if_else(grouped, pc.replace_substring_regex(texts, grouping, ""), texts)
    twice = pc.match_substring_regex(texts, r"^\d{1,3}((,\d{3}){2,}|(\.\d{3}){2,})$")
    texts = pc.if_else(twice, pc.replace_substring_regex(texts, "[.,]", ""), texts)
    if decimal != "point":
        texts = pc.replace_substring(texts, ",", ".")
    texts = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, "nan")
    return view(texts.cast(pa.float64()), np.float64)[view(encoded.indices, np.int32)]


class NumberColumn:
    remark = ""

    def __init__(self, role: Role, job: Job) -> None:
        self._decimal, self._bounds = job.data.decimal, role.bounds
        self._outside = "is outside the limits, {:g} to {:g}".format(*role.bounds)
        self._exempt = job.data.unrated or () if role.name == "rating" else ()
        if role.name == "rating" and job.data.scale:
            self._bounds = job.data.scale
            self._outside = "is outside data.scale, {:g} to {:g}".format(*job.data.scale)
            self._outside += '. If it means "not rated", list it in data.unrated'
        self.found = {"decimal": self._decimal}
        self._values = bytearray()
        self._doubt: CellError | None = None
        self._comma_is_decimal = False

    def add(self, cells: Cells, places: Places) -> None:
        values = None if is_text(cells) and self._decimal == "comma" else plain_numbers(cells)
        if values is None:
            if not is_text(cells):
                raise CellError(places[0], cells[0], "is not a number")
            values = written_numbers(cells, self._decimal)
            if self._decimal is None:
                self._weigh_commas(cells, places)
        if (bad := ~np.isfinite(values)).any():
            hint = f". {SKIP}" if re.match(NO_VALUE, str(cells[int(bad.argmax())])) else ""
            refuse_first(bad, cells, places, f"is not a finite number{hint}")
        outside = (values < self._bounds[0]) | (values > self._bounds[1])
        if outside.any():
            refuse_first(outside & ~np.isin(values, self._exempt), cells, places, self._outside)
        self._values += values.data

    def _weigh_commas(self, cells: Cells, places: Places) -> None:
        """1,250 alone could be a thousand; one cell such as 3,5 settles the whole column."""
        if self._comma_is_decimal:
            return
        doubtful = matches(cells, r"^[+-]?[1-9]\d?\d?,\d{3}$")
        self._comma_is_decimal = bool((matches(cells, ",") & ~doubtful).any())
        if self._doubt is None and doubtful.any():
            row = int(doubtful.argmax())
            problem = f"may hold a decimal comma or a thousands comma. {_SET_DECIMAL}"
            self._doubt = CellError(places[row], cells[row], problem)

    def finish(self) -> Floats:
        if self._doubt and not self._comma_is_decimal:
            raise self._doubt
        if self._comma_is_decimal:
            self.found["decimal"] = "comma"
        return np.frombuffer(self._values, np.float64)
