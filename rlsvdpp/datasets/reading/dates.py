"""A column of dates, as Unix seconds. A time without a zone is taken as UTC.

Arrow reads ISO 8601. Any other cell is cut into its day and its clock. Distinct days are few, so
they are parsed last and together, when all of them can show whether day or month comes first.
"""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlsvdpp.datasets.reading.cells import CellError, Cells, Column, cast, is_text, matches, view
from rlsvdpp.datasets.reading.ids import TextColumn
from rlsvdpp.datasets.reading.roles import Job, Role
from rlsvdpp.datasets.reading.times import LATEST, PER_SECOND
from rlsvdpp.runtime.arrays import Floats, Mask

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
_PLAIN = ["%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %B %Y", "%B %d %Y", "%Y %B %d"]
"""Forms that no order changes."""
_LONGEST_CLOCK = 40
_MOST_DAYS = 100_000
_NOT_A_TIME = "is not a date or time that can be read. Write it like 2024-01-31 18:30:00"


class DateColumn(Column):
    def __init__(self, role: Role, job: Job) -> None:
        super().__init__(role, job)
        self._days = TextColumn(role, job)
        self._lacks_day = bytearray()
        """For each value, whether it is a clock alone, whose day waits in `_days`."""

    def add(self, cells: Cells) -> None:
        stamps = _iso_stamps(cells)
        self._lacks_day += bytes([stamps is None]) * len(cells)
        self._values += (self._clocks(cells) if stamps is None else self._seconds(stamps)).data

    def finish(self) -> Floats:
        times, order = np.frombuffer(self._values, np.float64), self.job.data.date_order
        self.remark, self.found["date_order"] = "dates", order
        if len(codes := self._days.finish()):
            days = self._readings()
            chosen = self._settled_order({order: days[order]} if order else days)
            times[np.frombuffer(self._lacks_day, np.bool_)] += days[chosen][codes]
            if chosen == "year-first" or not np.array_equal(days["day-first"], days["month-first"]):
                self.remark, self.found["date_order"] = f"{chosen} dates", chosen
        return times

    def _seconds(self, stamps: Cells) -> Floats:
        ticks, per_second = view(stamps, np.int64), PER_SECOND[stamps.type.unit]
        seconds, rest = np.divmod(ticks, per_second)
        self._refuse(abs(seconds) >= LATEST, ticks, "is out of range")
        return seconds + rest / per_second

    def _clocks(self, cells: Cells) -> Floats:
        """Each cell's seconds since the UTC midnight of its day."""
        if not is_text(cells):
            raise CellError(self.count, cells[0], "is not a date")
        encoded = cells.dictionary_encode()  # Dates without clocks repeat, and the regex is slow.
        parts, codes = pc.extract_regex(encoded.dictionary, _PARTS), view(encoded.indices, np.int32)
        seconds = np.array(list(map(_clock_seconds, parts.field("clock").to_pylist())))[codes]
        self._refuse(np.isnan(seconds), cells, _NOT_A_TIME)
        days = pc.binary_join_element_wise(parts.field("day"), parts.field("year"), "")
        self._days.add(days.take(encoded.indices))
        if len(self._days.distinct) > _MOST_DAYS:
            self._readings()  # Text that is no date is refused before it fills the memory.
        return seconds

    def _readings(self) -> dict[str, Floats]:
        """Each distinct day's Unix time under each order; NaN where it is no date in that order."""
        names = (_NOISE.sub("", day.lower()) for day in self._days.distinct.to_pylist())
        words = (re.findall("[0-9]+|[a-z]+", name) for name in names)
        texts = [" ".join(parts) if len(parts) == 3 else "" for parts in words]
        plain = _midnights(texts, _PLAIN, np.full(len(texts), np.nan))
        days = {order: _midnights(texts, [form], plain.copy()) for order, form in _ORDERS.items()}
        if (unread := np.logical_and.reduce(np.isnan(list(days.values())))).any():
            raise self._day_error(unread, _NOT_A_TIME)
        return days

    def _settled_order(self, days: dict[str, Floats]) -> str:
        fitting = [order for order in days if not np.isnan(days[order]).any()]
        if not fitting:
            order = min(days, key=lambda order: np.isnan(days[order]).sum())
            source = "data.date_order says" if self.job.data.date_order else "the others are"
            raise self._day_error(np.isnan(days[order]), f"is not a {order} date, as {source}")
        if (remembered := self.job.remembered.date_order) in fitting:
            return remembered
        if (differs := np.ptp([days[order] for order in fitting], axis=0) > 0).any():
            problem = f"could be {' or '.join(fitting)}, and no other date settles it"
            raise self._day_error(differs, f"{problem}. Set data.date_order to one of those")
        return fitting[0]

    def _day_error(self, bad_days: Mask, problem: str) -> CellError:
        code = int(bad_days.argmax())
        row = np.flatnonzero(self._lacks_day)[(self._days.finish() == code).argmax()]
        return CellError(int(row), self._days.distinct[code], problem)


def with_clocks(dates: Cells, clocks: Cells) -> Cells:
    """A column of dates and one of times of day, as one column of text."""
    problem = "is not a clock time to go with the date. Set data.columns.time to one of the two"
    if pa.types.is_timestamp(dates.type):
        dates = dates.cast(pa.date32(), safe=False)
    if pa.types.is_duration(clocks.type):  # Since midnight.
        clocks = clocks.cast(pa.int64()).cast(pa.timestamp(clocks.type.unit)).cast(pa.time64("ns"))
    days, texts = (cast(cells, pa.string()) for cells in (dates, clocks))
    if days is None or texts is None:
        raise CellError(0, clocks[0], problem)
    days, texts = days.fill_null(""), texts.fill_null("")
    days = pc.replace_substring_regex(days, r"[ T]0?0:00(:00)?$", "")
    days = pc.replace_substring_regex(days, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    joined = pc.utf8_trim_whitespace(pc.binary_join_element_wise(days, texts, " "))
    if (bad := ~matches(texts, r"^\d\d?:\d\d") & matches(joined, ".")).any():
        raise CellError(int(bad.argmax()), texts[int(bad.argmax())], problem)
    return joined


def _iso_stamps(cells: Cells) -> Cells | None:
    if is_text(cells) or pa.types.is_date(cells.type):
        return cast(cells, pa.timestamp("us")) or cast(cells, pa.timestamp("us", "UTC"))
    return cells if pa.types.is_timestamp(cells.type) else None


def _midnights(texts: list[str], forms: list[str], times: Floats) -> Floats:
    """Fills each NaN by the first form that fits, with a year of four digits or else of two."""
    import pandas as pd

    cells = np.array(texts, object)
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
