"""Which column is the user, the item, the rating and the time."""

import re

from msgspec import structs

from rlsvdpp.config.data import NO_COLUMN, Columns
from rlsvdpp.datasets.reading.table import Table, counts_rows, is_decoded, shown
from rlsvdpp.runtime.errors import InputError

RATING_ROLES = ("user", "item", "rating")
REQUEST_ROLES = ("user", "item")
CLOCK = "time of day"
"""The role of a second column that completes the dates."""
USUAL_RATING = 100
"""The largest rating, where no scale is known."""

_PEOPLE = ["customer", "reviewer", "member", "visitor", "account", "person", "rater", "client"]
_THINGS = ["movie", "product", "book", "film", "anime", "song", "track", "artist", "game"]
_THINGS += ["joke", "business", "video", "recipe", "beer", "article", "app"]
_OWN_RATINGS = [who + word for who in ("user", "my", "your") for word in ("rating", "score")]
_NAMES = {
    # From the surest names to the loosest: `movieId` wins over `title`.
    "user": [
        ["userid", "uid", "iduser", "useridx", "用户id"],
        ["user", "users", "用户", "custid", *(f"{word}id" for word in _PEOPLE)],
        [*_PEOPLE, "username", "u"],
    ],
    "item": [
        ["itemid", "iid", "iditem", "itemidx", "物品id", "电影id"],
        ["item", "items", "物品", "asin", "isbn", "sku", *(f"{word}id" for word in _THINGS)],
        [*_THINGS, "parentasin", "电影", "i"],
        ["title", "itemname", "movietitle", "booktitle"],
    ],
    "rating": [
        ["rating", "ratings", "bookrating", "starrating", "rui", "评分", *_OWN_RATINGS],
        ["score", "stars", "overall", "rate", "vote", "grade", "reviewscore"],
        ["value", "label", "r"],
    ],
    "time": [
        ["timestamp", "unixtimestamp", "unixtime", "unixreviewtime", "epoch", "ts", "时间戳"],
        ["datetime", "ratedat", "ratingtime", "tstamp", "timestampms", "时间"],
        ["time", "date", "ratingdate", "daterated", "reviewdate", "reviewtime", "createdat", "t"],
    ],
}
_RIVALS = {
    # From this rank of `_NAMES` on, a name is no surer than an unknown one of this form.
    "item": (3, r"(?!(review|rating|row|record|session|order|event)?id$).*id"),
    "rating": (1, r"(?!av|mean|content|age|num|total|imdb).*(ratings?|stars|overall)"),
}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_EARLIEST_TIME = 1e7
"""Numbers this large in a file without a header are times, not ratings."""
_WIDE = 8
_RESHAPE = " If each item has a column of its own, reshape the table to one rating in each row."


def number_in(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def named_roles(header: list[str], columns: Columns) -> dict[str, list[int]]:
    """The positions whose names suit each role best."""
    spellings = [_spelling(name) for name in header]
    found = {}
    for role, given in structs.asdict(columns).items():
        if isinstance(given, str) and given in header:
            found[role] = [k for k, name in enumerate(header) if name == given]
            continue
        for names in [[_spelling(given)]] if isinstance(given, str) else _NAMES[role]:
            if positions := [k for k, name in enumerate(spellings) if name and name in names]:
                found[role] = positions
                break
    return found


def find_roles(
    table: Table, columns: Columns, needed: tuple[str, ...], largest_rating: float = USUAL_RATING
) -> dict[str, int]:
    """The position of each needed role, and of the time if there is one."""
    if "rating" not in needed:
        columns = _for_requests(table, columns)
    given = {role: getattr(columns, role) for role in (*needed, "time")}
    if columns.time == NO_COLUMN:
        del given["time"]
    width = len(table.header or table.sample)
    for role, position in given.items():
        if isinstance(position, int) and not 0 <= position < width:
            raise InputError(
                f"data.columns.{role} is {position}, but {table.name} has {width} columns, "
                "which are counted from 0."
            )
    if table.header is None:
        roles = _by_position(table, given, columns.rating, largest_rating)
    else:
        roles = _by_name(table.name, table.header, given, columns)
    if len(set(roles.values())) < len(roles):
        listed = ", ".join(f"{role} {position}" for role, position in roles.items())
        raise InputError(f"Two roles share a column of {table.name} ({listed}). Set data.columns.")
    return roles


def _for_requests(table: Table, columns: Columns) -> Columns:
    """Settings made for a ratings file may name a time column that a file of pairs lacks."""
    time = columns.time
    if isinstance(time, int):
        absent = time >= len(table.header or table.sample)
    else:
        absent = time != NO_COLUMN and "time" not in named_roles(table.header or [], columns)
    return structs.replace(columns, time=None) if absent else columns


def _spelling(name: str) -> str:
    """`User-ID`, RecBole's `user_id:token` and `Timestamp (UTC)` without their trimmings."""
    return re.sub(r":(token|float)(_seq)?\s*$|[(\[].*|[\W_]", "", name.casefold())


def _by_name(
    name: str, header: list[str], given: dict[str, int | str | None], columns: Columns
) -> dict[str, int]:
    named = named_roles(header, columns)
    taken = {setting for setting in given.values() if isinstance(setting, int)}
    taken |= {k for role in given if isinstance(given[role], str) for k in named.get(role, [])}
    roles = {}
    for role, setting in given.items():
        found = [setting] if isinstance(setting, int) else named.get(role, [])
        if setting is None:
            found = [position for position in found if position not in taken]
            found += _rivals(header, role, found, taken.union(*named.values()))
        spellings = [_spelling(header[position]) for position in found]
        if len(found) == 1:
            roles[role] = found[0]
        elif role == "time" and sorted(spellings) == ["date", "time"]:
            roles |= {role: found[spellings.index("date")], CLOCK: found[spellings.index("time")]}
        elif found:
            options = " or ".join(f"{shown(header[k])} (position {k})" for k in found[:5])
            raise InputError(f"In {name}, the {role} could be {options}. Set data.columns.{role}.")
        elif role != "time" or setting is not None:
            listed = ", ".join(map(shown, header[:12])) + (", …" if len(header) > 12 else "")
            hint = "" if named else " If that line is not a header, set data.header=false."
            if not is_decoded("".join(header)):
                hint = " To read those names, set data.encoding."
            hint += _RESHAPE * (len(header) > _WIDE and "rating" in given.keys() - named)
            wanted = f"the {role}" if setting is None else shown(setting)
            raise InputError(
                f"{name} has no column named like {wanted}; its columns are {listed}. "
                f"Set data.columns.{role} to a name, or to a position from 0.{hint}"
            )
    return roles


def _rivals(header: list[str], role: str, found: list[int], claimed: set[int]) -> list[int]:
    """Columns such as `wine_id`, beside which `title` may not be the item."""
    if role not in _RIVALS or not found:
        return []
    rank, form = _RIVALS[role]
    if not any(_spelling(header[found[0]]) in names for names in _NAMES[role][rank:]):
        return []
    names = map(_spelling, header)
    return [k for k, name in enumerate(names) if k not in claimed and re.fullmatch(form, name)]


def _by_position(
    table: Table,
    given: dict[str, int | str | None],
    rating: int | str | None,
    largest_rating: float,
) -> dict[str, int]:
    """User, item, rating, time, unless the config says otherwise or the cells cast doubt on it."""
    for role, setting in given.items():
        if isinstance(setting, str):
            raise InputError(
                f"data.columns.{role} is {shown(setting)}, but {table.name} has no header with "
                "that name. Give a position from 0, or set data.header=true."
            )
    roles = {role: setting for role, setting in given.items() if isinstance(setting, int)}
    if len(roles) == len(given):
        return roles
    sample = table.sample
    width = len(sample)
    while width > 3 and not any(sample[width - 1]):  # Separators at the ends of the lines.
        width -= 1
    usual = {"user": 0, "item": 1, "rating": 2, "time": 3}
    if width > len(usual):
        raise _ambiguous(table, given, f"{width} columns")
    if width == 3 and "rating" not in given and "time" in given.keys() - roles and rating != 2:
        if not any(sample[2]) or _largest(sample[2]) >= _EARLIEST_TIME:
            usual["time"] = 2
        elif _largest(sample[2]) > largest_rating:
            raise _ambiguous(table, given, "a third column that may be items, ratings or times")
    guessed = {role: usual[role] for role in given if role not in roles}
    if guessed.get("time", 0) >= width or guessed.get("time") in roles.values():
        guessed.pop("time", None)
    if max(guessed.values(), default=0) >= width:
        raise _ambiguous(table, given, f"only {width} columns")
    if "rating" in guessed and _largest(sample[2], words=0) >= _EARLIEST_TIME:
        raise _ambiguous(table, given, "a third column that looks like times, not ratings")
    if guessed.get("time") == 3 and _largest(sample[3]) <= max(_largest(sample[2], words=0), 10):
        raise _ambiguous(table, given, "a fourth column that does not look like times")
    roles |= guessed
    return {role: roles[role] for role in given if role in roles}


def _largest(cells: list[str], words: float = float("inf")) -> float:
    """The size of a column's largest value, where dates and other text count as `words`."""
    numbers = [number_in(cell) for cell in cells if cell]
    return max((words if number is None else abs(number) for number in numbers), default=0)


def _is_index(cells: list[str]) -> bool:
    return len(cells) > 2 and (counts_rows(cells, 0) or counts_rows(cells, 1))


def _ambiguous(table: Table, given: dict[str, int | str | None], reason: str) -> InputError:
    first = ", ".join(shown(cells[0]) for cells in table.sample[:8] if cells)
    start = f"; it starts with {first}" if first else ""
    width = len(table.sample)
    has_spare_column = width > len(given.keys() - {"time"})
    positions = enumerate(given, 1 if has_spare_column and _is_index(table.sample[0]) else 0)
    hint = _RESHAPE if width > _WIDE else ""
    example = ", ".join(
        f"{role}: {NO_COLUMN if role == 'time' and k >= width else k}" for k, role in positions
    )
    return InputError(
        f"{table.name} has no header and {reason}{start}. Say which is which, "
        f"as in --set 'data.columns={{{example}}}', with time: none if there are no times.{hint}"
    )
