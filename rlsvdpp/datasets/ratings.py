"""The Ratings type: parallel arrays in one canonical order."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rlsvdpp.runtime.arrays import Array, Codes, Floats, Ids, Indices, Mask


def id_order(name: str) -> tuple[int, str]:
    """Ids are text, shorter first, which puts plain integers in numeric order."""
    return len(name), name


@dataclass(frozen=True)
class Pairs:
    """What a base model is asked about, in its training ratings' codes; −1 is an unknown id."""

    users: Codes
    items: Codes
    times: Floats | None


@dataclass(frozen=True)
class Ratings:
    """Rows sorted by user, time, item and value. For ranking, a hash stands in for the item.

    Codes index the sorted ids, and every id is in use. Without ratings, every value is 1.
    """

    users: Codes
    items: Codes
    values: Floats
    times: Floats | None
    """Unix seconds."""
    user_ids: Ids
    item_ids: Ids

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def pairs(self) -> Pairs:
        return Pairs(self.users, self.items, self.times)

    @cached_property
    def starts(self) -> Indices:
        """User u's rows are starts[u]:starts[u + 1]."""
        return np.searchsorted(self.users, np.arange(self.n_users + 1, dtype=np.int32))

    @cached_property
    def last_time(self) -> float:
        assert self.times is not None
        return float(self.times.max())

    @cached_property
    def distinct_values(self) -> Floats:
        pieces = np.array_split(self.values, len(self) // 2**16 + 1)  # To sort no full copy.
        return np.unique(np.concatenate([np.unique(piece) for piece in pieces]))

    @property
    def is_rated(self) -> bool:
        """False for clicks, plays and purchases, whose values are all alike."""
        return len(self.distinct_values) > 1

    @cached_property
    def checksum(self) -> str:
        """Equal for the same ratings, whatever the form and row order of their file."""
        digest = hashlib.sha256()
        for column in (self.starts, self.items, self.values, self.times):
            digest.update(b"" if column is None else column.data)
        for ids in (self.user_ids, self.item_ids):
            digest.update("\0".join(ids).encode(errors="surrogatepass"))
        return digest.hexdigest()

    def columns(self) -> dict[str, Array]:
        """With ids for codes, and NaN for the times if there are none."""
        times = np.full(len(self), np.nan) if self.times is None else self.times
        ids = {"user": self.user_ids[self.users], "item": self.item_ids[self.items]}
        return ids | {"time": times, "rating": self.values}

    def subset(self, keep: Mask) -> "Ratings":
        """The kept rows, recoded so that nothing remains of ids that only other rows use."""
        return self.taken(np.flatnonzero(keep))  # Several times faster than masking each column.

    def taken(self, rows: Indices) -> "Ratings":
        users, user_ids = _compacted(self.users[rows], self.user_ids)
        items, item_ids = _compacted(self.items[rows], self.item_ids)
        times = None if self.times is None else self.times[rows]
        return Ratings(users, items, self.values[rows], times, user_ids, item_ids)

    @cached_property
    def n_repeats(self) -> int:
        """The rows that `without_repeats` removes."""
        pair = _joined(self.users, self.items, self.n_items)
        pair.sort()
        return int(np.count_nonzero(pair[1:] == pair[:-1]))

    def without_repeats(self) -> "Ratings":
        """One row for each (user, item): its latest rating, or the mean of several latest.

        Without ratings it is the first, since that is when the item was new to the user.
        """
        if not self.n_repeats:
            return self
        pair = _joined(self.users, self.items, self.n_items)
        order = np.argsort(pair, kind="stable")
        is_first = np.diff(pair[order], prepend=-1) != 0
        if not self.is_rated:
            return self.taken(np.sort(order[is_first]))
        group = np.cumsum(is_first) - 1
        latest = order[np.append(is_first[1:], True)]
        if self.times is not None:
            is_latest = self.times[order] == self.times[latest][group]
            order, group = order[is_latest], group[is_latest]
        # Ties are in order of value, so the file's row order cannot change a sum's last digit.
        means = np.bincount(group, self.values[order]) / np.bincount(group)
        differs = np.bincount(group, self.values[order] != self.values[latest][group]) > 0
        values = self.values.copy()
        values[latest[differs]] = means[differs]
        keep = np.zeros(len(self), np.bool_)
        keep[latest] = True
        return replace(self, values=values).subset(keep)


def canonical_ratings(
    users: Array,
    items: Array,
    values: Array,
    times: Array | None,
    user_ids: Sequence[str],
    item_ids: Sequence[str],
) -> Ratings:
    """Ratings from rows in any order, whose users and items index lists of distinct ids."""
    users, sorted_users = _recoded(users, user_ids)
    items, sorted_items = _recoded(items, item_ids)
    key: Array = items
    span = len(sorted_items)
    if times is not None:
        key, span = _sort_key(*_time_ranks(times), key, span)
    order = np.argsort(_sort_key(users, len(sorted_users), key, span)[0])
    del key
    users, items = users[order], items[order]
    values = np.asarray(values, np.float64)[order]
    values += 0.0  # Turns −0.0 into 0.0.
    times = None if times is None else np.asarray(times, np.float64)[order]
    _sort_ties(users, items, values, times)
    return Ratings(users, items, values, times, sorted_users, sorted_items)


def _sort_ties(users: Array, items: Array, values: Array, times: Array | None) -> None:
    """Orders the values of a pair that is rated several times at once."""
    again = np.flatnonzero(items[1:] == items[:-1]) + 1
    for column in (users,) if times is None else (users, times):
        again = again[column[again] == column[again - 1]]
    if (values[again] != values[again - 1]).any():
        rows = np.union1d(again - 1, again)
        values[rows] = values[rows[np.lexsort((values[rows], np.cumsum(~np.isin(rows, again))))]]


def merged(first: Ratings, second: Ratings) -> Ratings:
    """The rows of both."""
    user_ids, users = _merged_codes(first.user_ids, first.users, second.user_ids, second.users)
    item_ids, items = _merged_codes(first.item_ids, first.items, second.item_ids, second.items)
    times = None if first.times is None or second.times is None else [first.times, second.times]
    values = np.concatenate([first.values, second.values])
    return canonical_ratings(
        users, items, values, None if times is None else np.concatenate(times), user_ids, item_ids
    )


def _merged_codes(ids: Ids, codes: Codes, more_ids: Ids, more: Codes) -> tuple[list[str], Codes]:
    places = {name: place for place, name in enumerate(dict.fromkeys([*ids, *more_ids]))}
    recode = np.array([places[name] for name in more_ids], np.int32)
    return list(places), np.concatenate([codes, recode[more]])


def _recoded(codes: Array, ids: Sequence[str]) -> tuple[Codes, Ids]:
    names = list(ids)
    order = sorted(range(len(names)), key=names.__getitem__)
    order.sort(key=[len(name) for name in names].__getitem__)  # id_order, without its tuples.
    rank = np.empty(len(names), np.int32)
    rank[order] = np.arange(len(names))
    return _compacted(rank.take(codes), np.array(names, object)[order])


def _compacted(codes: Codes, ids: Ids) -> tuple[Codes, Ids]:
    used = np.zeros(len(ids), np.bool_)
    used[codes] = True
    if used.all():
        return codes, ids
    return (np.cumsum(used, dtype=np.int32) - np.int32(1)).take(codes), ids[used]


def _time_ranks(times: Array) -> tuple[Indices, int]:
    """Small integers in the order of the times, and a bound on them."""
    first, last = times.min(), times.max()
    if last - first < 2**32 and np.array_equal(whole := times.astype(np.int64), times):
        whole -= int(first)
        return whole, int(last - first) + 1
    distinct, ranks = np.unique(times, return_inverse=True)
    return ranks, len(distinct)


def _joined(major: Array, minor: Array, minor_span: int) -> Indices:
    key = np.multiply(major, minor_span, dtype=np.int64)
    key += minor
    return key


def _sort_key(major: Array, major_span: int, minor: Array, minor_span: int) -> tuple[Indices, int]:
    """One integer that orders rows by (major, minor): many times faster than np.lexsort."""
    if major_span * minor_span >= 2**63:
        order = np.argsort(minor)
        minor, minor_span = np.empty(len(order), np.int32), len(order)
        minor[order] = np.arange(len(order), dtype=np.int32)
    return _joined(major, minor, minor_span), major_span * minor_span
