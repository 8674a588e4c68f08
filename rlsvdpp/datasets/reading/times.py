"""A column of times that are numbers, as Unix seconds. The whole column decides the unit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.cells import CellError, Cells, Column, is_text, view
from rlsvdpp.datasets.reading.numbers import plain_numbers, written_numbers
from rlsvdpp.runtime.arrays import Floats

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
LATEST = 1e11
"""In seconds this is the year 5138, and in milliseconds 1973, so it tells the units apart."""
_UNIT_WORDS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_FROM_1973 = 1e8
_EXCEL_1970 = 25_569
_EXCEL_2064 = 60_000
_SET_UNIT = "Set data.time_unit to s, ms, us, ns or excel-days"


def is_number(cell: Cells, decimal: str | None) -> bool:
    if not is_text(cell):
        return not pa.types.is_temporal(cell.type)
    return bool(np.isfinite(_numbers(cell, decimal)[0]))


class TimeColumn(Column):
    def add(self, cells: Cells) -> None:
        values = _numbers(cells, self.job.data.decimal)
        self._refuse(~np.isfinite(values), cells, "is not a finite number, as the first time is")
        self._values += values.data

    def finish(self) -> Floats:
        values = np.frombuffer(self._values, np.float64)
        ends = {row: values[row] for row in (int(values.argmin()), int(values.argmax()))}
        low, high = min(ends.values()), max(ends.values())
        size, old_unit = max(high, -low), self.job.remembered.time_unit
        unit: str | None = self.job.data.time_unit
        if unit is None and old_unit and size < LATEST * PER_SECOND.get(old_unit, 1 / 86_400):
            unit = old_unit
        # A unit that the size shows need not be remembered, and may not suit the next file.
        self.found["time_unit"] = None if size >= _FROM_1973 and unit == _unit_of(size) else unit
        if unit is None:
            if (dates := _packed_dates(values, low, high)) is not None:
                self.remark = "dates without separators"
                return dates
            unit = _unit_of(size)
            if doubt := _doubt_about(unit, values, low, high):
                raise CellError(int(values.argmin()), f"{low:.15g}", doubt)
        if unit == "excel-days":
            values = np.round((values.clip(-LATEST, LATEST) - _EXCEL_1970) * 86_400)
        elif unit != "s":
            values /= PER_SECOND[unit]
        for row, value in ends.items():
            if abs(values[row]) >= LATEST:
                raise CellError(row, f"{value:.15g}", f"is out of range. {_SET_UNIT}")
        self.remark = _UNIT_WORDS.get(unit, "spreadsheet days")
        values += 0.0  # Turns −0.0 into 0.0.
        return values


def _numbers(cells: Cells, decimal: str | None) -> Floats:
    if (values := plain_numbers(cells)) is not None:
        return values
    return written_numbers(cells, decimal) if is_text(cells) else np.full(len(cells), np.nan)


def _unit_of(time: float) -> str:
    return next((unit for unit, count in PER_SECOND.items() if abs(time) < LATEST * count), "ns")


def _doubt_about(unit: str, values: Floats, low: float, high: float) -> str | None:
    if low >= _EXCEL_1970 and high <= _EXCEL_2064:
        return f"may be seconds or a spreadsheet's count of days. {_SET_UNIT}"
    if len(values) > 1 and values[:-1].min() > max(5 * abs(values[-1]), _FROM_1973):
        return f"has too few digits, as if the file were cut off. {_SET_UNIT} if it is right"
    if _unit_of(low) != unit:
        return f"and {high:.0f} seem to be in different units. {_SET_UNIT} if they are not"
    return None


def _packed_dates(values: Floats, low: float, high: float) -> Floats | None:
    """20240131, 202401312359 or 20240131235959, if every value is a date of that form."""
    for form, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M", 10**4), ("%Y%m%d%H%M%S", 10**6)):
        if low >= 1900_00_00 * scale and high < 2100_00_00 * scale and not (values % 1).any():
            texts = pa.array(values.astype(np.int64)).cast(pa.string())
            stamps = pc.strptime(texts, form, "s", error_is_null=True)
            # Arrow rolls 30 February over into March.
            days = values // scale % 100
            if not stamps.null_count and (view(pc.day(stamps), np.int64) == days).all():
                return view(stamps, np.int64).astype(np.float64)
    return None
