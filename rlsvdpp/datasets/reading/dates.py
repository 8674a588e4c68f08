"""Dates in spellings other than ISO 8601. A time without a zone is taken as UTC.

Each cell is cut into its day and its clock. Distinct days are few, so they are parsed last and
together, when all of them can show whether the day or the month comes first.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.table import CellError, Cells, Places, refuse_first, view
from rlsvdpp.runtime.arrays import Codes, Floats

_PARTS = (
    r"(?is)^(?P<day>.*?)(?:(?:T|,?\pZ+(?:at )?|_)(?P<clock>\d\d?:\d\d.*?)(?P<year> [12]\d{3})?)?$"
)
_CLOCK = re.compile(
    r"(2[0-3]|[01]?\d):([0-5]\d)(?::([0-5]\d)([.,]\d+)?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:([+-])([01]?\d):?([0-5]\d)?)?",
    re.IGNORECASE,
)
_NOISE = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name: number for number, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3])
}
_ORDERS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}
"""Where the year, the month and the day stand."""
_LONGEST_CLOCK = 40
_NOT_A_TIME = "is not a date or time that can be read. Write it like 2024-01-31 18:30:00"


class SpeltDates:
    def __init__(self, order: str | None, remembered: str | None) -> None:
        self.order, self._remembered = order, remembered
        self._codes: dict[str, int] = {}
        self._examples: list[tuple[int, str]] = []
        self._readings: dict[str, list[float]] = {name: [] for name in _ORDERS}
        self._blocks: list[tuple[int, Codes]] = []

    def add_clocks(self, cells: Cells, places: Places, first_row: int) -> Floats:
        """Each cell's seconds since the UTC midnight of its day, which is kept for `add_days`."""
        parts = pc.extract_regex(cells, _PARTS)
        clocks = parts.field("clock").dictionary_encode()
        seconds = np.array([_clock_seconds(clock) for clock in clocks.dictionary.to_pylist()])
        seconds = seconds[view(clocks.indices, np.int32)]
        refuse_first(np.isnan(seconds), cells, places, _NOT_A_TIME)
        days = pc.binary_join_element_wise(parts.field("day"), parts.field("year"), "")
        days = days.dictionary_encode()
        indices = view(days.indices, np.int32)
        rows = np.unique(indices, return_index=True)[1].tolist()
        names = days.dictionary.to_pylist()
        for day, row in zip(names, rows, strict=True):
            if day not in self._codes:
                self._learn(day, places[row], cells[row].as_py())
        codes = np.array([self._codes[day] for day in names], np.int32)
        self._blocks.append((first_row, codes[indices]))
        return seconds

    def add_days(self, times: Floats) -> str:
        """Adds each row's day to its clock, and says how the days were read."""
        if not self._blocks:
            return "dates"
        order = self._settled_order()
        midnights = np.array(self._readings[order])
        for first_row, codes in self._blocks:
            times[first_row : first_row + len(codes)] += midnights[codes]
        plain = self._readings["day-first"] == self._readings["month-first"]
        if plain and order != "year-first":
            return "dates"
        self.order = order
        return f"{order} dates"

    def _learn(self, day: str, place: int, cell: str) -> None:
        for order, midnight in zip(_ORDERS, _midnights(day), strict=True):
            self._readings[order].append(midnight)
        if all(np.isnan(readings[-1]) for readings in self._readings.values()):
            raise CellError(place, cell, _NOT_A_TIME)
        self._codes[day] = len(self._codes)
        self._examples.append((place, cell))

    def _settled_order(self) -> str:
        orders = [self.order] if self.order else list(_ORDERS)
        days = {order: np.array(self._readings[order]) for order in orders}
        fitting = [order for order in orders if not np.isnan(days[order]).any()]
        if not fitting:
            order = min(orders, key=lambda order: np.isnan(days[order]).sum())
            source = "data.date_order says" if self.order else "the others are"
            example = self._examples[int(np.isnan(days[order]).argmax())]
            raise CellError(*example, f"is not a {order} date, as {source}")
        if self._remembered in fitting:
            return self._remembered
        differs = np.ptp([days[order] for order in fitting], axis=0) > 0
        if differs.any():
            problem = f"could be {' or '.join(fitting)}, and no other date settles it"
            example = self._examples[int(differs.argmax())]
            raise CellError(*example, f"{problem}. Set data.date_order to one of those")
        return fitting[0]


def _midnights(day: str) -> list[float]:
    """The day's Unix time under each order; NaN where it is no date in that order."""
    words = re.findall(r"[0-9]+|[a-z]+", _NOISE.sub("", day.lower()))
    if len(words) != 3:
        return [np.nan] * len(_ORDERS)
    readings = [_midnight(*(words[k] for k in places)) for places in _ORDERS.values()]
    if len(words[0]) == 4 or not "".join(words).isdigit():  # No order changes 2024/1/2 or 2 Jan 24.
        return [next((time for time in readings if not np.isnan(time)), np.nan)] * len(_ORDERS)
    return readings


def _midnight(year: str, month: str, day: str) -> float:
    with suppress(ValueError, OverflowError):
        if len(year) in (2, 4) and len(day) <= 2:
            century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # As in POSIX.
            number = _MONTH_NUMBERS.get(month) or int(month)
            return datetime(century + int(year), number, int(day), tzinfo=UTC).timestamp()
    return np.nan


@lru_cache(maxsize=2**17)  # Enough for every second of a day.
def _clock_seconds(clock: str) -> float:
    if not clock:
        return 0.0
    if len(clock) > _LONGEST_CLOCK or not (match := _CLOCK.fullmatch(clock)):
        return np.nan
    hour, minute, second, fraction, half, sign, zone_hour, zone_minute = match.groups("")
    if half and int(hour) > 12:
        return np.nan
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    offset = 60 * int(zone_hour or 0) + int(zone_minute or 0)
    minutes = 60 * hours + int(minute) + (offset if sign == "-" else -offset)
    return 60 * minutes + int(second or 0) + float("0." + fraction[1:])
