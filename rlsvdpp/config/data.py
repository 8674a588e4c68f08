"""The config's `data` section: which ratings, and how to read them."""

import math
from typing import Literal

from rlsvdpp.config.section import Section

DEMO = "demo"
NO_COLUMN = "none"
SEPARATORS = {"tab": "\t", "::": "::", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}


class Columns(Section, frozen=True):
    """Header names, or positions from 0. `time: none` reads no times."""

    user: int | str | None = None
    item: int | str | None = None
    rating: int | str | None = None
    time: int | str | None = None


class DataConfig(Section, frozen=True):
    """A key left as None is worked out from the file, which is refused if it is ambiguous."""

    source: str = DEMO
    test: str | None = None
    columns: Columns = Columns()
    scale: tuple[float, float] | None = None
    separator: str | None = None
    header: bool | None = None
    quotes: bool = True
    encoding: str = "utf-8"
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    time_unit: Literal["s", "ms", "us", "ns", "excel-days"] | None = None

    def __post_init__(self) -> None:
        if self.scale is not None and not -math.inf < self.scale[0] < self.scale[1] < math.inf:
            raise ValueError("scale must be the lowest rating and then the highest, as in [1, 5]")
        if (mark := self.separator_text) is not None and (not mark or set(mark) & set('"\r\n')):
            raise ValueError(f"separator must be a mark, or one of {', '.join(SEPARATORS)}")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise ValueError(
                f"encoding {self.encoding!r} is unknown; usual ones are utf-8, cp1252 and gbk"
            ) from None

    @property
    def separator_text(self) -> str | None:
        if self.separator is None:
            return None
        return SEPARATORS.get(self.separator.lower(), self.separator.replace("\\t", "\t"))
