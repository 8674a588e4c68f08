"""What a prediction may see. Held-out ratings reach a correction through this file alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlsvdpp.config.schema import QConfig
from rlsvdpp.corrections.levels import nearest_level, rating_levels
from rlsvdpp.datasets.queries import Queries
from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.datasets.splits import Split
from rlsvdpp.models.base import BaseModel
from rlsvdpp.runtime.arrays import Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel


@dataclass(frozen=True, eq=False)
class FittedBase:
    """A base model with the ratings that it was fitted on, and the scale that it clips to."""

    model: BaseModel
    train: Ratings
    scale: tuple[float, float]

    def predict(self, pairs: Pairs) -> Floats:
        scores = self.model.score(pairs)
        return scores.clip(*self.scale, out=scores)

    @cached_property
    def rewards(self) -> Floats:
        """r − r̂ for each training rating."""
        predictions = self.predict(self.train.pairs)
        return np.subtract(self.train.values, predictions, out=predictions)

    @cached_property
    def usual_ratings(self) -> Floats:
        """μ + b_u for each user, and last μ, so that the unknown code −1 finds it."""
        return self.model.mean + np.append(self.model.user_bias, 0.0)


@dataclass(frozen=True)
class Past:
    """Users' sequences, end to end. Query k may see the rows first[k]:stop[k], oldest first."""

    rows: Pairs
    values: Floats
    first: Indices
    stop: Indices


@dataclass(frozen=True)
class View:
    """Queries, with their base predictions and all that they may see."""

    base: FittedBase
    queries: Queries
    predictions: Floats
    past: Past

    def pauses(self) -> Floats:
        """The seconds since each query's last visible rating, or −1 where it has none."""
        past, times = self.past, self.queries.times
        assert past.rows.times is not None and times is not None
        return np.where(past.stop > past.first, times - past.rows.times[past.stop - 1], -1)

    def past_rewards(self) -> Floats:
        if self.past.values is self.base.train.values:
            return self.base.rewards
        return self.past.values - self.base.predict(self.past.rows)


def training_past(train: Ratings, queries: Queries) -> Past:
    """Each query sees its user's training ratings that are earlier in the canonical order."""
    assert train.times is not None and queries.times is not None
    first = np.where(queries.users >= 0, train.starts[queries.users], len(train))
    stop = np.where(queries.users >= 0, train.starts[queries.users + 1], len(train))
    _narrow(train.times, train.items, queries.times, queries.item_ranks, first, stop)
    return Past(train.pairs, train.values, first, stop)


def held_out_view(base: FittedBase, split: Split, history: str, q: QConfig) -> View:
    predictions = base.predict(split.queries)
    past = training_past(split.train, split.queries)
    if history == "filled":
        levels = rating_levels(split.train, q)
        past = _with_held_out(past, split, levels[nearest_level(levels, predictions)])
    elif history == "revealed":
        past = _with_held_out(past, split, split.held_out.values)
        # Under a time split a user's held-out rows follow all the training rows, so stepping back
        # over this second's held-out rows hides those and nothing else.
        past.stop[:] -= _earlier_in_same_second(split.held_out)
    return View(base, split.queries, predictions, past)


def _with_held_out(past: Past, split: Split, values: Floats) -> Past:
    """The held-out rows put into their users' sequences, each seeing all rows before itself."""
    held_out, queries, places = split.held_out, split.queries, past.stop
    assert past.rows.times is not None and queries.times is not None
    own_row = places.copy()
    own_row[np.argsort(places, kind="stable")] += np.arange(len(places))
    earlier_held_out = np.arange(len(held_out)) - held_out.starts[held_out.users]
    rows = Pairs(
        np.insert(past.rows.users, places, queries.users),
        np.insert(past.rows.items, places, queries.items),
        np.insert(past.rows.times, places, queries.times),
    )
    first = own_row - (past.stop - past.first) - earlier_held_out
    return Past(rows, np.insert(past.values, places, values), first, own_row)


def _earlier_in_same_second(ratings: Ratings) -> Indices:
    assert ratings.times is not None
    opens = np.ones(len(ratings), np.bool_)
    opens[1:] = (np.diff(np.floor(ratings.times)) != 0) | (np.diff(ratings.users) != 0)
    rows = np.arange(len(ratings))
    return rows - np.maximum.accumulate(rows * opens)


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
