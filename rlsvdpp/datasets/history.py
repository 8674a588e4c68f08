"""What a query may see of its user's past."""

from dataclasses import dataclass

import numpy as np

from rlsvdpp.datasets.queries import Queries
from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel


@dataclass(frozen=True)
class History(Pairs):
    """Users' sequences, end to end. Query k may see the rows first[k]:stop[k], oldest first."""

    values: Floats
    first: Indices
    stop: Indices

    def positions(self) -> tuple[Indices, Indices]:
        """For each row of each query in turn: the query, and the row."""
        counts = self.stop - self.first
        queries = np.arange(len(counts)).repeat(counts)
        return queries, np.arange(len(queries)) + (self.stop - counts.cumsum())[queries]

    def compacted(self) -> "History":
        """A copy of each query's own rows, and no others."""
        stop = (self.stop - self.first).cumsum()
        return self.taken(self.positions()[1], stop - (self.stop - self.first), stop)

    def window(self, queries: slice) -> "History":
        """The same, for queries that all see the same rows."""
        first, stop = self.first[queries], self.stop[queries]
        return self.taken(np.arange(first[0], stop[0]), first - first[0], stop - first[0])

    def taken(self, rows: Array, first: Indices, stop: Indices) -> "History":
        times = None if self.times is None else self.times[rows]
        return History(self.users[rows], self.items[rows], times, self.values[rows], first, stop)


@dataclass(frozen=True)
class ListQueries:
    """Users who each want a list. A user's code is −1 if training did not have that user."""

    users: Codes
    times: Floats | None
    """When each list is shown, if the model is told."""
    history: History
    """It holds known items only, and may hold rows that training did not."""


def whole_history(train: Ratings, users: Codes) -> History:
    """Each query sees all of its user's training rows."""
    first = np.where(users >= 0, train.starts[users], len(train))
    stop = np.where(users >= 0, train.starts[users + 1], len(train))
    return History(train.users, train.items, train.times, train.values, first, stop)


def earlier_history(train: Ratings, queries: Pairs) -> History:
    """Each query sees its user's training rows that come before it in the canonical order."""
    history = whole_history(train, queries.users)
    if train.times is not None and queries.times is not None:
        ranks = queries.item_ranks if isinstance(queries, Queries) else queries.items
        _narrow(train.times, train.items, queries.times, ranks, history.first, history.stop)
    return history


@kernel
def _narrow(
    times: Floats, items: Codes, at: Floats, ranks: Codes, first: Indices, stop: Indices
) -> None:
    """Move each stop back to the first row that is not earlier than the query."""
    for k in range(len(at)):
        low, high = first[k], stop[k]
        while low < high:
            middle = (low + high) >> 1
            if times[middle] < at[k] or (times[middle] == at[k] and items[middle] < ranks[k]):
                low = middle + 1
            else:
                high = middle
        stop[k] = low
