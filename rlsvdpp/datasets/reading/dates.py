"""Dates in spellings other than ISO 8601. A time without a zone is taken as UTC.

Each cell is cut into its day and its clock. Distinct days are few, so they are parsed last and
together, when all of them can show whether the day or the month comes first.
"""

import re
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
_ORDERS = {"day-first": "%d %m %Y", "month-first": "%m %d %Y", "year-first": "%y %m %d"}
_PLAIN = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %B %Y", "%B %d %Y", "%Y %B %d")
"""Forms that no order changes."""
_LONGEST_CLOCK = 40
_MOST_DAYS = 100_000
_NOT_A_TIME = "is not a date or time that can be read. Write it like 2024-01-31 18:30:00"


class SpeltDates:
    def __init__(self, order: str | None, remembered: str | None) -> None:
        self.order, self._remembered = order, remembered
        self._codes: dict[str, int] = {}
        self._examples: list[tuple[int, str]] = []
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
                self._codes[day] = len(self._codes)
                self._examples.append((places[row], cells[row].as_py()))
        if len(self._codes) > _MOST_DAYS:
            self._readings()  # Text that is no date is refused before it fills the memory.
        codes = np.array([self._codes[day] for day in names], np.int32)
        self._blocks.append((first_row, codes[indices]))
        return seconds

    def add_days(self, times: Floats) -> str:
        """Adds each row's day to its clock, and says how the days were read."""
        if not self._blocks:
            return "dates"
        days = self._readings()
        order = self._settled_order({self.order: days[self.order]} if self.order else days)
        for first_row, codes in self._blocks:
            times[first_row : first_row + len(codes)] += days[order][codes]
        if order != "year-first" and np.array_equal(days["day-first"], days["month-first"]):
            return "dates"
        self.order = order
        return f"{order} dates"

    def _readings(self) -> dict[str, Floats]:
        """Each day's Unix time under each order; NaN where it is no date in that order."""
        words = [re.findall("[0-9]+|[a-z]+", _NOISE.sub("", day.lower())) for day in self._codes]
        texts = [" ".join(parts) if len(parts) == 3 else "" for parts in words]
        days = {order: _midnights(texts, [*_PLAIN, form]) for order, form in _ORDERS.items()}
        if (unread := np.isnan(list(days.values())).all(axis=0)).any():
            raise CellError(*self._examples[int(unread.argmax())], _NOT_A_TIME)
        return days

    def _settled_order(self, days: dict[str, Floats]) -> str:
        fitting = [order for order in days if not np.isnan(days[order]).any()]
        if not fitting:
            order = min(days, key=lambda order: np.isnan(days[order]).sum())
            source = "data.date_order says" if self.order else "the others are"
            example = self._examples[int(np.isnan(days[order]).argmax())]
            raise CellError(*example, f"is not a {order} date, as {source}")
        if self._remembered in fitting:
            return self._remembered
        if (differs := np.ptp([days[order] for order in fitting], axis=0) > 0).any():
            problem = f"could be {' or '.join(fitting)}, and no other date settles it"
            example = self._examples[int(differs.argmax())]
            raise CellError(*example, f"{problem}. Set data.date_order to one of those")
        return fitting[0]


def _midnights(texts: list[str], forms: list[str]) -> Floats:
    """By the first form that fits, with a year of four digits or else of two."""
    import pandas as pd

    times, cells = np.full(len(texts), np.nan), np.array(texts, object)
    for form in [*forms, *(form.replace("%Y", "%y") for form in forms if form[:2] != "%Y")]:
        if (unread := np.isnan(times)).any():
            stamps = pd.to_datetime(cells[unread], format=form, errors="coerce").to_numpy()
            times[unread] = (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return times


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
