"""Which column fills which role, in a table without a header."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from rlsvdpp.config.data import NO_COLUMN, Columns
from rlsvdpp.datasets.queries import codes_in
from rlsvdpp.datasets.reading.roles import Job
from rlsvdpp.datasets.reading.table import EARLIEST_TIME, Table, are_times, number_in, shown
from rlsvdpp.runtime.errors import InputError

_WORD = re.compile(r"(?i)(?!true|false)\D+")
_JOINED = re.compile(r"([~^!*$\\\x00-\x1f])[^\W_]+\1")


def by_position(table: Table, job: Job) -> dict[str, int]:
    """The usual order or the training file's, whichever the ids bear out."""
    old = _remembered_positions(table, job)
    if not old:
        return _in_usual_order(table, job)
    as_before, usual = job.with_columns(old), None
    with suppress(InputError):
        usual = _in_usual_order(table, job)
    if usual is None or (old["user"], old["item"]) == (0, 1):
        return _in_usual_order(table, as_before)
    for roles in (["user", "item"], ["item"]):  # The users of a history may all be new.
        plain, same = (_known_share(table, job, roles, layout) for layout in (usual, old))
        if plain > 2 * same or same < plain == 1:
            return usual
        if same > 2 * plain or plain < same == 1:
            return _in_usual_order(table, as_before)
        if plain:
            break
    if "rating" in old and not job.remembered.header and len(table.sample) > 2:
        return _in_usual_order(table, as_before)
    raise InputError(
        f"{table.name} has no header, and the training file did not start with user and item. Add "
        f"a header, or --set 'data.columns={{user: {old['user']}, item: {old['item']}}}' if it is "
        "laid out like that file, or 'data.columns={user: 0, item: 1}' if the user comes first."
    )


def _remembered_positions(table: Table, job: Job) -> dict[str, Any]:
    """The training file's positions, as far as they could hold for this table."""
    old, sample = job.remembered, table.sample
    names = old.names or ()
    known = {r: getattr(old.columns, r, None) for r, given in job.settings.items() if given is None}
    known = {role: names.index(v) if v in names else v for role, v in known.items()}
    known = {role: v for role, v in known.items() if isinstance(v, int) or v == NO_COLUMN}
    ids = {role: known[role] for role in ("user", "item") if known.get(role) in range(len(sample))}
    if len(ids) < 2:
        return {}
    timed = [k for k, cells in enumerate(sample) if any(cells) and are_times(cells)]
    had_dates = job.train and job.train.times is not None and job.train.last_time >= EARLIEST_TIME
    suits = known.get("rating") not in timed and (known.get("time") in timed or not had_dates)
    if len(names) == len(sample) and suits:
        return known
    return {} if old.header or list(ids.values()) == [0, 1] else ids


def _known_share(table: Table, job: Job, roles: list[str], layout: dict) -> float:
    if job.train is None:
        return 0
    ids = {"user": job.train.user_ids, "item": job.train.item_ids}
    codes = [codes_in(ids[role], np.array(table.sample[layout[role]], object)) for role in roles]
    return float((np.min(codes, axis=0) >= 0).mean())


def _in_usual_order(table: Table, job: Job) -> dict[str, int]:
    """The required roles, then any rating, then any time, unless the cells cast doubt on it."""
    settings, sample = job.settings, table.sample
    for name, setting in settings.items():
        if isinstance(setting, str) and (setting != NO_COLUMN or name in job.needed):
            raise InputError(
                f"data.columns.{name} is {shown(setting)}, but {table.name} has no header with "
                "that name. Give a position from 0, or set data.header=true."
            )
    read = [role.name for role in job.roles if role.kind != "unread"]
    given = {name: k for name, k in settings.items() if isinstance(k, int)}
    unset = [name for name in read if settings[name] is None]
    order = [name for name in settings if name in (*job.needed, "rating", "title")]
    width = min(len(sample), 2) if "title" in order else len(sample)
    least = len(job.needed) if job.has_full_rows else 3
    while width > least and not any(sample[width - 1]):  # Separators at the ends of the lines.
        width -= 1
    last = sample[width - 1]
    is_timed = are_times(last) and given.get("rating") != width - 1
    may_count = width == 4 and _largest(last) > max(_largest(sample[2], words=0), 10)
    if "time" in settings and width > len(job.needed) and (is_timed or may_count):
        order = [*order[: width - 1], "time"]
    usual = dict(zip(order, range(width), strict=False))
    free = {name: k for name, k in usual.items() if name in job.needed or k not in given.values()}
    roles = given | {name: free[name] for name in unset if name in free}
    spare = set(range(width)) - set(roles.values())
    is_large = width == 3 and "rating" not in read and _largest(last) > job.largest_rating
    reason = ""
    if not roles.keys() >= set(job.needed):
        reason = f"only {width} columns"
    elif "rating" in unset and "rating" in roles and _largest(sample[2], 0) >= EARLIEST_TIME:
        reason = "a third column that looks like times, not ratings"
    elif "rating" in unset and "rating" in roles and all(map(_WORD.fullmatch, sample[2])):
        reason = "a third column that holds words, not ratings"
    elif "rating" in unset and roles.get("rating") == width - 1 and _counts_up(sample[0], last):
        reason = "a last column that counts each user's rows, as times might"
    elif unset and spare - set(usual.values()) and ("time" in unset or width > 4):
        fourth = width == 4 and "rating" in order
        reason = "a fourth column that does not look like times" if fourth else f"{width} columns"
    elif "user" in unset and not job.data.separator and all(map(_JOINED.search, sample[0])):
        reason = "a first column that seems to be several (if so, set data.separator)"
    elif spare and "rating" in unset and "rating" not in roles:
        reason = "a column that may be ratings"
    elif spare == {2} and "time" in unset and is_large and "rating" not in given:
        reason = "a third column that may be items, ratings or times"
    if reason:
        raise _ambiguous(table, read, reason)
    return {name: roles[name] for name in read if name in roles}


def _counts_up(users: list[str], cells: list[str]) -> bool:
    places = [str(users[: k + 1].count(user)) for k, user in enumerate(users)]
    return cells == places and "11" in places


def _largest(cells: list[str], words: float = float("inf")) -> float:
    """The size of a column's largest value, where dates and other text count as `words`."""
    numbers = [number_in(cell) for cell in cells if cell]
    return max((words if number is None else abs(number) for number in numbers), default=0)


def _ambiguous(table: Table, roles: list[str], reason: str) -> InputError:
    first = ", ".join(f"{k}: {shown(cells[0])}" for k, cells in enumerate(table.sample[:8]))
    blanks = ", ".join(f"{role}: _" for role in roles)
    advice = f"Add a header that names the {', '.join(roles)}"
    if set(roles) <= set(Columns.__struct_fields__):
        advice = f"Put a position, or none, for each _ in --set 'data.columns={{{blanks}}}'"
    problem = f"has no header and {reason}; it starts with {first}"
    return InputError(f"{table.name} {problem}. {advice}.{table.reshape_advice}")
