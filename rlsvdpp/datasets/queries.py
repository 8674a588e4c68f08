"""Rows to predict, and their place among a model's training ratings."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from rlsvdpp.datasets.ratings import Pairs, Ratings, id_order
from rlsvdpp.runtime.arrays import Codes, Floats, Ids

_SEARCH_COST = 20  # One binary search takes as long as this many dictionary entries.


@dataclass(frozen=True)
class Requests:
    """Pairs to predict as the user listed them. Codes index the lists of distinct ids."""

    users: Codes
    items: Codes
    times: Floats | None
    """Unix seconds; NaN, like None, means after the user's last rating."""
    user_ids: Ids
    item_ids: Ids


@dataclass(frozen=True)
class Queries(Pairs):
    item_ranks: Codes
    """How many training items' ids sort before this one: the tie rule, for unknown items too."""


def codes_in(known: Ids, ids: Ids) -> Codes:
    """Each id's place in `known`, or −1."""
    if _SEARCH_COST * len(ids) < len(known):
        ranks = np.minimum(_ranks_in(known, ids), len(known) - 1)
        return np.where(known[ranks] == ids, ranks, np.int32(-1))
    places = dict(zip(known.tolist(), range(len(known)), strict=True))
    return np.fromiter(map(places.get, ids.tolist(), repeat(-1)), np.int32, len(ids))


def locate(
    train: Ratings, rows: Ratings | Requests, find: Callable[[Ids, Ids], Codes] = codes_in
) -> Queries:
    """The rows in the training part's codes."""
    users = find(train.user_ids, rows.user_ids)[rows.users]
    items = find(train.item_ids, rows.item_ids)
    ranks = items.copy()
    ranks[items < 0] = _ranks_in(train.item_ids, rows.item_ids[items < 0])
    times = None if train.times is None else rows.times
    if train.times is not None and (times is None or np.isnan(times).any()):
        after = after_last_rating(train, users)
        times = after if times is None else np.where(np.isnan(times), after, times)
    return Queries(users, items[rows.items], times, ranks[rows.items])


def after_last_rating(train: Ratings, users: Codes) -> Floats:
    """One second after each user's last rating, or after all ratings for an unknown user."""
    assert train.times is not None
    return np.where(users >= 0, train.times[train.starts[users + 1] - 1], train.last_time) + 1


def _ranks_in(known: Ids, ids: Ids) -> Codes:
    return np.array([bisect_left(known, id_order(name), key=id_order) for name in ids], np.int32)
