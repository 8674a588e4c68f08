"""The words that tell the user what was understood."""

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.reading.table import Table
from rlsvdpp.runtime.progress import counted

_YEAR = 365 * 86_400
_MOST_IGNORED_SHOWN = 4


def describe_columns(table: Table, roles: dict[str, int], remarks: dict[str, str]) -> str:
    asides = {role: f" ({remark})" for role, remark in remarks.items() if remark}
    used = ", ".join(f"{r} {table.label(k)}{asides.get(r, '')}" for r, k in roles.items())
    used += "" if "time" in roles else ", no time"
    ignored = [table.label(k) for k in range(len(table.sample)) if k not in roles.values()]
    if len(ignored) > _MOST_IGNORED_SHOWN:
        ignored[_MOST_IGNORED_SHOWN:] = ["…"]
    unused = [f"ignored {', '.join(ignored)}"] if ignored else []
    return "; ".join([f"Columns: {used}", *unused, *table.remarks])


def describe_ratings(ratings: Ratings, has_ratings: bool) -> str:
    low, high = ratings.values.min(), ratings.values.max()
    rated = f"{counted(len(ratings), 'rating')} from {low:g} to {high:g}"
    parts = [
        rated if has_ratings else f"{counted(len(ratings), 'interaction')} without ratings",
        counted(ratings.n_users, "user"),
        counted(ratings.n_items, "item"),
    ]
    if ratings.times is not None:
        first, last = ratings.times.min(), ratings.times.max()
        if max(-first, last) < _YEAR:  # A counter, more likely than the year 1970.
            parts.append(f"times {first:.10g} to {last:.10g}")
        else:
            days = np.array([first, last], np.int64).astype("datetime64[s]").astype("datetime64[D]")
            parts.append(f"{days[0]} to {days[1]}")
    parts.append(counted(ratings.n_repeats, "repeated pair"))
    return ", ".join(parts)
