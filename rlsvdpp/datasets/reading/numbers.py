"""Numbers in cells, and a column of them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.cells import CellError, Cells, Column, cast, is_text, matches, view
from rlsvdpp.datasets.reading.table import NO_VALUE, SKIP
from rlsvdpp.runtime.arrays import Floats

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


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
    # Given "nan" itself, Arrow would import pandas.
    nans = pc.replace_substring_regex(texts, "(?s)^.*$", "nan")
    texts = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, nans)
    return view(texts.cast(pa.float64()), np.float64)[view(encoded.indices, np.int32)]


class NumberColumn(Column):
    _doubt: CellError | None = None

    def add(self, cells: Cells) -> None:
        decimal = self.job.data.decimal
        values = None if is_text(cells) and decimal == "comma" else plain_numbers(cells)
        if values is None:
            if not is_text(cells):
                raise CellError(self.count, cells[0], "is not a number")
            values = written_numbers(cells, decimal)
            if decimal is None and not self.found:
                self._weigh_commas(cells)
        if (bad := ~np.isfinite(values)).any():
            hint = f". {SKIP}" if re.match(NO_VALUE, str(cells[int(bad.argmax())])) else ""
            self._refuse(bad, cells, f"is not a finite number{hint}")
        self._check_range(values, cells)
        self._values += values.data

    def finish(self) -> Floats:
        if self._doubt and not self.found:
            raise self._doubt
        self.found.setdefault("decimal", self.job.data.decimal)
        return np.frombuffer(self._values, np.float64)

    def _weigh_commas(self, cells: Cells) -> None:
        """1,250 alone could be a thousand; one cell such as 3,5 settles the whole column."""
        doubtful = matches(cells, r"^[+-]?[1-9]\d?\d?,\d{3}$")
        if (matches(cells, ",") & ~doubtful).any():
            self.found["decimal"] = "comma"
        elif self._doubt is None and doubtful.any():
            row, problem = int(doubtful.argmax()), "may hold a decimal comma or a thousands comma"
            advice = "Set data.decimal to comma or point"
            self._doubt = CellError(self.count + row, cells[row], f"{problem}. {advice}")

    def _check_range(self, values: Floats, cells: Cells) -> None:
        data, is_rating = self.job.data, self.role.name == "rating"
        (low, high), limits, hint = self.role.bounds, "the limits", ""
        if is_rating and data.scale:
            (low, high), limits = data.scale, "data.scale"
            hint = '. If it means "not rated", list it in data.unrated'
        outside = (values < low) | (values > high)
        if is_rating and data.unrated:
            outside &= ~np.isin(values, data.unrated)
        self._refuse(outside, cells, f"is outside {limits}, {low:g} to {high:g}{hint}")
