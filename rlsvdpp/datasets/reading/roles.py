"""What a caller wants from a table, and the names that such columns go by."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from msgspec import structs

from rlsvdpp.config.data import NO_COLUMN, DataConfig
from rlsvdpp.datasets.ratings import Ratings


@dataclass(frozen=True)
class Role:
    """A column to read. A key of the same name in `data.columns` overrules `names`."""

    name: str
    kind: Literal["id", "number", "time", "text", "unread"]
    names: tuple[str, ...] = ()
    """Header names, surest first; those in one string, apart by spaces, are equally sure.
    Letter case and punctuation do not matter. By default, the role's own name."""
    required: bool = True
    blanks: bool = False
    """Whether a cell may be empty, which gives NaN, or the code −1."""
    bounds: tuple[float, float] = (-1e12, 1e12)
    verbatim: bool = False
    """Whether the ids 6 and 6.0 stay apart."""


_PEOPLE = "customer reviewer member visitor account person rater client"
_THINGS = "movie product book film anime song track artist game joke business video recipe beer"
_THINGS += " article app"
TITLES = "title itemname itemtitle movietitle booktitle producttitle productname"
_USERS = (
    "userid uid iduser useridx 用户id",
    f"user users 用户 custid {_PEOPLE.replace(' ', 'id ')}id",
    f"{_PEOPLE} username u",
)
_ITEMS = (
    "itemid iid iditem itemidx 物品id 电影id",
    f"item items 物品 asin isbn sku {_THINGS.replace(' ', 'id ')}id",
    f"{_THINGS} parentasin 电影 i",
    TITLES,
)
_RATINGS = (
    "rating ratings bookrating starrating rui 评分 userrating userscore myrating myscore "
    "yourrating yourscore",
    "score stars overall rate vote grade reviewscore",
    "value label r",
)
_TIMES = (
    "timestamp unixtimestamp unixtime unixreviewtime epoch ts 时间戳",
    "datetime ratedat ratingtime tstamp timestampms 时间",
    "time date ratingdate daterated reviewdate reviewtime createdat t",
)
USER, ITEM = Role("user", "id", _USERS), Role("item", "id", _ITEMS)
RATING = Role("rating", "number", _RATINGS, required=False)
TIME = Role("time", "time", _TIMES, required=False)


@dataclass(frozen=True)
class Job:
    """The roles to read, the user's settings, and what is known of the training file."""

    roles: tuple[Role, ...]
    data: DataConfig
    remembered: DataConfig
    train: Ratings | None = None
    largest_rating: float = 100

    @property
    def needed(self) -> list[str]:
        return [role.name for role in self.roles if role.required]

    @property
    def has_full_rows(self) -> bool:
        return not any(role.blanks for role in self.roles)

    @property
    def settings(self) -> dict[str, int | str | None]:
        return {role.name: getattr(self.data.columns, role.name, None) for role in self.roles}

    def with_data(self, **settings: Any) -> "Job":
        return replace(self, data=structs.replace(self.data, **settings))

    def with_columns(self, columns: dict[str, Any]) -> "Job":
        return self.with_data(columns=structs.replace(self.data.columns, **columns))

    def named(self, header: list[str]) -> dict[str, list[int]]:
        """The positions whose names suit each role best."""
        spellings = [spelling(name) for name in header]
        found = {}
        for role, given in zip(self.roles, self.settings.values(), strict=True):
            ranks = list(map(_spellings, role.names or [role.name]))
            exact = getattr(self.remembered.columns, role.name, None)
            if isinstance(given, str) and given != NO_COLUMN:
                exact, ranks = given, [{spelling(given)} - {""}]
            positions = [k for k, name in enumerate(header) if name == exact]
            for names in ranks:
                positions = positions or [k for k, name in enumerate(spellings) if name in names]
            if positions:
                found[role.name] = positions
        return found


@cache
def _spellings(names: str) -> set[str]:
    return set(map(spelling, names.split()))


def spelling(name: str) -> str:
    """`User-ID`, RecBole's `user_id:token` and `Timestamp (UTC)` without their trimmings."""
    return re.sub(r":(token|float)(_seq)?\s*$|[(\[].*|[\W_]", "", name.casefold())
