"""The config's `data` section: which ratings, and how to read them."""

import math
from typing import Annotated, Literal

from msgspec import Meta

from rlsvdpp.config.section import Section

DEMO = "demo"
NO_COLUMN = "none"
SEPARATORS = {"tab": "\t", "::": "::", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}


def lowest_like(scale: tuple[float, float]) -> float:
    """Where no threshold is set: three quarters up the scale, so 4 of 1 to 5 stars."""
    return 0.25 * scale[0] + 0.75 * scale[1]


class Columns(Section, frozen=True):
    """Header names, or positions from 0. `none` says that there is no such column."""

    user: int | str | None = None
    item: int | str | None = None
    rating: int | str | None = None
    time: int | str | None = None
    click: int | str | None = None
    propensity: int | str | None = None


class MinRatings(Section, frozen=True):
    """The fewest distinct items that a user, and users that an item, must have to stay."""

    user: Annotated[int, Meta(ge=0)] = 1
    item: Annotated[int, Meta(ge=0)] = 1


class DataConfig(Section, frozen=True):
    """A key left as None is worked out from the file, which is refused if it is ambiguous."""

    source: str = DEMO
    test: str | None = None
    titles: str | None = None
    member: str | None = None
    columns: Columns = Columns()
    names: tuple[str, ...] | None = None
    scale: tuple[float, float] | None = None
    unrated: tuple[float, ...] | None = None
    min_ratings: MinRatings = MinRatings()
    skip_incomplete: bool = False
    separator: str | None = None
    header: bool | None = None
    quotes: bool | Literal["backslash"] = True
    encoding: str = "utf-8"
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    time_unit: Literal["s", "ms", "us", "ns", "excel-days"] | None = None

    def __post_init__(self) -> None:
        if self.scale is not None and not -math.inf < self.scale[0] < self.scale[1] < math.inf:
            raise ValueError("scale must be the lowest rating and then the highest, as in [1, 5]")
        if not all(map(math.isfinite, self.unrated or ())):
            raise ValueError("unrated must list numbers, as in [0, 99]")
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
