"""The chance that a user comes to rate an item: the share of like-minded users who did."""

import numpy as np

from rlsvdpp.datasets.history import ListQueries
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel

_NEIGHBOURS = 100
_PRIOR = 2500.0
"""The weight of an item's popularity, which prevails where few users have much in common."""
_LAST_ITEMS = 30
_RATERS = 1000
"""Neighbours are sought among at most this many raters of each of the user's last items."""
_BINS = 64


class Exposure:
    def __init__(self, train: Ratings) -> None:
        counts = np.bincount(train.items)
        self._train, self._shares = train, counts / train.n_users
        self._firsts = np.append(0, np.minimum(counts, _RATERS).cumsum())
        self._raters = np.empty(self._firsts[-1], np.int32)
        _index_raters(train.users, train.items, counts, self._firsts, self._raters)
        self._norms = np.diff(train.starts) ** -0.5

    def of(self, queries: ListQueries) -> Floats:
        """Shape (queries, items)."""
        past, train = queries.history, self._train
        chances = np.empty((len(queries.users), train.n_items))
        first = np.maximum(past.first, past.stop - _LAST_ITEMS)
        index = self._firsts, self._raters, self._norms, train.starts, train.items
        _vote(queries.users, past.items, first, past.stop, *index, self._shares, chances)
        return chances


@kernel
def _index_raters(
    users: Codes, items: Codes, counts: Indices, firsts: Indices, raters: Codes
) -> None:
    """Of an item with too many raters, evenly spaced ones stay."""
    met = np.zeros(len(counts), np.int64)
    for row in range(len(items)):
        item = items[row]
        place = met[item] * (firsts[item + 1] - firsts[item]) // counts[item]
        raters[firsts[item] + place] = users[row]
        met[item] += 1


@kernel
def _vote(
    users: Codes,
    seen: Codes,
    first: Indices,
    stop: Indices,
    firsts: Indices,
    raters: Codes,
    norms: Floats,
    starts: Indices,
    items: Codes,
    shares: Floats,
    chances: Floats,
) -> None:
    """The nearest users by cosine vote, each with the weight (items in common − 1)²."""
    shared, met = np.zeros(len(norms), np.int32), np.empty(len(norms) + 1, np.int32)
    for query, votes in enumerate(chances):
        n_met, top = 0, 1e-9
        for item in seen[first[query] : stop[query]]:
            for user in raters[firsts[item] : firsts[item + 1]]:
                met[n_met] = user
                n_met += shared[np.uint32(user)] == 0
                shared[np.uint32(user)] += 1
        if users[query] >= 0:
            shared[users[query]] = 0
        for user in met[:n_met]:
            top = max(top, shared[user] * norms[user])
        # A histogram finds the nearest without a sort.
        bins, lowest, taken = np.zeros(_BINS + 1, np.int32), _BINS + 1, 0
        for user in met[:n_met]:
            bins[int(shared[user] * norms[user] * (_BINS / top))] += 1
        while lowest > 0 and taken < _NEIGHBOURS:
            lowest -= 1
            taken += bins[lowest]
        mass = _PRIOR
        for item in range(len(votes)):
            votes[item] = _PRIOR * shares[item]
        for user in met[:n_met]:
            if shared[user] > 1 and int(shared[user] * norms[user] * (_BINS / top)) >= lowest:
                weight = (shared[user] - 1.0) ** 2
                mass += weight
                for item in items[starts[user] : starts[user + 1]]:
                    votes[np.uint32(item)] += weight
            shared[user] = 0
        votes *= 1 / mass
