"""The column of times, as Unix seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.dates import SpeltDates
from rlsvdpp.datasets.reading.numbers import plain_numbers, written_numbers
from rlsvdpp.datasets.reading.roles import Job, Role
from rlsvdpp.datasets.reading.table import (
    CellError,
    Cells,
    Places,
    cast,
    is_text,
    refuse_first,
    view,
)
from rlsvdpp.runtime.arrays import Floats

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_UNIT_WORDS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_LATEST = 1e11
"""In seconds this is the year 5138, and in milliseconds 1973, so it tells the units apart."""
_FROM_1973 = 1e8
_EXCEL_1970 = 25_569
_EXCEL_2064 = 60_000
_SET_UNIT = "Set data.time_unit to s, ms, us, ns or excel-days"
_NO_CLOCK = "is not a clock time to go with the date. Set data.columns.time to one of the two"


class TimeColumn:
    """Holds numbers or dates, as its first cell does. The whole column decides the unit."""

    def __init__(self, role: Role, job: Job) -> None:
        data, self._old_unit = job.data, job.remembered.time_unit
        self._unit, self._decimal = data.time_unit, data.decimal
        self._values = bytearray()
        self._numeric: bool | None = None
        self._extremes: list[tuple[float, int]] = []
        self._dates = SpeltDates(data.date_order, job.remembered.date_order)
        self.found: dict[str, str | None] = {}
        self.remark = ""
        """How the cells were understood, once finished."""

    def add(self, cells: Cells, places: Places) -> None:
        if self._numeric is None:
            self._numeric = self._is_number(cells[:1])
        if self._numeric:
            values = self._numbers(cells)
            problem = "is not a finite number, as the first time is"
            refuse_first(~np.isfinite(values), cells, places, problem)
            rows = (int(values.argmin()), int(values.argmax()))
            self._extremes += [(float(values[row]), places[row]) for row in rows]
        else:
            values = self._moments(cells, places)
        self._values += values.data

    def finish(self) -> Floats:
        values = np.frombuffer(self._values, np.float64)
        if self._numeric:
            return self._in_seconds(values)
        self.remark = self._dates.add_days(values)
        self.found["date_order"] = self._dates.order
        return values

    def _is_number(self, cell: Cells) -> bool:
        if not is_text(cell):
            return not pa.types.is_temporal(cell.type)
        return bool(np.isfinite(self._numbers(cell)[0]))

    def _numbers(self, cells: Cells) -> Floats:
        values = plain_numbers(cells)
        if values is not None:
            return values
        if is_text(cells):
            return written_numbers(cells, self._decimal)
        return np.full(len(cells), np.nan)

    def _moments(self, cells: Cells, places: Places) -> Floats:
        stamps = cells if pa.types.is_timestamp(cells.type) else _iso_stamps(cells)
        if stamps is None:
            if not is_text(cells):
                raise CellError(places[0], cells[0], "is not a date")
            return self._dates.add_clocks(cells, places, len(self._values) // 8)
        per_second = _PER_SECOND[stamps.type.unit]
        seconds, rest = np.divmod(view(stamps, np.int64), per_second)
        values = seconds + rest / per_second
        refuse_first(abs(values) >= _LATEST, view(stamps, np.int64), places, "is out of range")
        return values

    def _in_seconds(self, values: Floats) -> Floats:
        (low, low_place), (high, high_place) = min(self._extremes), max(self._extremes)
        unit: str | None = self._unit
        size = max(high, -low)
        if unit is None and self._old_unit:  # Unless that would put the times out of range.
            latest = _LATEST * _PER_SECOND.get(self._old_unit, 1 / 86_400)
            unit = self._old_unit if size < latest else None
        # A unit that the size shows need not be remembered, and may not suit the next file.
        self.found["time_unit"] = None if size >= _FROM_1973 and unit == _unit_of(size) else unit
        if unit is None:
            if (dates := _packed_dates(values, low, high)) is not None:
                self.remark = "dates without separators"
                return dates
            if low >= _EXCEL_1970 and high <= _EXCEL_2064:
                problem = f"may be seconds or a spreadsheet's count of days. {_SET_UNIT}"
                raise CellError(low_place, f"{low:.15g}", problem)
            if len(values) > 1 and values[:-1].min() > max(5 * abs(values[-1]), _FROM_1973):
                problem = f"has too few digits, as if the file were cut off. {_SET_UNIT}"
                raise CellError(low_place, f"{low:.15g}", problem + " if it is right")
            unit = _unit_of(size)
            if _unit_of(low) != unit:
                problem = f"and {high:.0f} seem to be in different units. {_SET_UNIT}"
                raise CellError(low_place, f"{low:.15g}", problem + " if they are not")
        if unit == "excel-days":
            values = np.round((values.clip(-_LATEST, _LATEST) - _EXCEL_1970) * 86_400)
        elif unit != "s":
            values /= _PER_SECOND[unit]
        for time, value, place in (values.min(), low, low_place), (values.max(), high, high_place):
            if abs(time) >= _LATEST:
                raise CellError(place, f"{value:.15g}", f"is out of range. {_SET_UNIT}")
        self.remark = _UNIT_WORDS.get(unit, "spreadsheet days")
        values += 0.0  # Turns −0.0 into 0.0.
        return values


def with_clocks(dates: Cells, clocks: Cells, places: Places) -> Cells:
    """A column of dates and one of times of day, as one column of text."""
    if pa.types.is_timestamp(dates.type):
        dates = dates.cast(pa.date32(), safe=False)
    if pa.types.is_duration(clocks.type):  # Since midnight.
        clocks = clocks.cast(pa.int64()).cast(pa.timestamp(clocks.type.unit)).cast(pa.time64("ns"))
    dates, clocks = (cast(cells, pa.string()) for cells in (dates, clocks))
    if dates is None or clocks is None:
        raise CellError(places[0], None, _NO_CLOCK)
    dates, clocks = dates.fill_null(""), clocks.fill_null("")
    dates = pc.replace_substring_regex(dates, r"[ T]0?0:00(:00)?$", "")
    dates = pc.replace_substring_regex(dates, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    joined = pc.utf8_trim_whitespace(pc.binary_join_element_wise(dates, clocks, " "))
    fits = pc.or_(pc.match_substring_regex(clocks, r"^\d\d?:\d\d"), pc.equal(joined, ""))
    refuse_first(~fits.to_numpy(zero_copy_only=False), clocks, places, _NO_CLOCK)
    return joined


def _unit_of(time: float) -> str:
    return next((unit for unit, count in _PER_SECOND.items() if abs(time) < _LATEST * count), "ns")


def _iso_stamps(cells: Cells) -> Cells | None:
    if not (is_text(cells) or pa.types.is_date(cells.type)):
        return None
    stamps = cast(cells, pa.timestamp("us"))
    return cast(cells, pa.timestamp("us", "UTC")) if stamps is None else stamps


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
