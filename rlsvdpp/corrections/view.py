"""What a correction may see. Held-out ratings reach one through this file alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rlsvdpp.corrections.levels import nearest_level, rating_levels
from rlsvdpp.datasets.history import History, earlier_history
from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.datasets.splits import Split
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Floats, Indices


@dataclass(frozen=True)
class View:
    """Queries, with their base predictions and all that they may see."""

    base: Fitted
    queries: Pairs
    predictions: Floats
    history: History
    revealed: bool = False
    """Whether the history holds held-out ratings, outside some queries' windows."""

    def gaps(self) -> Floats:
        """The seconds since each query's last visible rating, or −1 where it has none."""
        past, times = self.history, self.queries.times
        assert past.times is not None and times is not None
        if not len(past.times):
            return np.full(len(times), -1.0)
        return np.where(past.stop > past.first, times - past.times[past.stop - 1], -1)

    def residuals(self) -> Floats:
        """r − r̂ for each row of the history."""
        if self.history.values is self.base.train.values:
            return self.base.residuals
        return self.history.values - self.base.predict(self.history)

    def separated(self) -> Iterator["View"]:
        """Views of the queries in turn, which hold no held-out rating that one may not see."""
        if not self.revealed:
            yield self
            return
        past, queries = self.history, self.queries
        changes = np.flatnonzero(np.diff(past.first) | np.diff(past.stop)) + 1
        for rows in (slice(*ends) for ends in pairwise([0, *changes, len(past.stop)])):
            assert queries.times is not None
            pairs = Pairs(queries.users[rows], queries.items[rows], queries.times[rows])
            yield View(self.base, pairs, self.predictions[rows], past.window(rows))


def training_view(base: Fitted, queries: Pairs, predictions: Floats | None = None) -> View:
    predictions = base.predict(queries) if predictions is None else predictions
    return View(base, queries, predictions, earlier_history(base.train, queries))


def held_out_view(base: Fitted, split: Split, history: str) -> View:
    view = training_view(base, split.queries)
    past = view.history
    if history == "filled":
        levels = rating_levels(split.train)
        past = _with_held_out(past, split, levels[nearest_level(levels, view.predictions)])
    elif history == "revealed":
        past = _with_held_out(past, split, split.held_out.values)
        # Under a time split a user's held-out rows follow all the training rows, so stepping back
        # over this second's held-out rows hides those and nothing else.
        past.stop[:] -= _earlier_in_same_second(split.held_out)
    return View(base, split.queries, view.predictions, past, history == "revealed")


def _with_held_out(past: History, split: Split, values: Floats) -> History:
    """The held-out rows put into their users' sequences, each seeing all rows before itself."""
    held_out, queries, places = split.held_out, split.queries, past.stop
    assert past.times is not None and queries.times is not None
    own_row = places.copy()
    own_row[np.argsort(places, kind="stable")] += np.arange(len(places))
    earlier_held_out = np.arange(len(held_out)) - held_out.starts[held_out.users]
    return History(
        np.insert(past.users, places, queries.users),
        np.insert(past.items, places, queries.items),
        np.insert(past.times, places, queries.times),
        np.insert(past.values, places, values),
        own_row - (past.stop - past.first) - earlier_held_out,
        own_row,
    )


def _earlier_in_same_second(ratings: Ratings) -> Indices:
    assert ratings.times is not None
    opens = np.ones(len(ratings), np.bool_)
    opens[1:] = (np.diff(np.floor(ratings.times)) != 0) | (np.diff(ratings.users) != 0)
    rows = np.arange(len(ratings))
    return rows - np.maximum.accumulate(rows * opens)
