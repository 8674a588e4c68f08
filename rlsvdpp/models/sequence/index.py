"""The training rows, arranged so that a query can find where others met its items."""

from typing import NamedTuple

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices

BOUNDARY = 255
"""The step before a user's first row."""
_TICKS = 8
"""Steps are stored as whole numbers, this many to the mean step."""


class Rows(NamedTuple):
    """Sequences end to end, with items numbered by popularity."""

    items: Codes
    times: Floats
    steps: Array
    """How far the clock moves from the row before: not at all in a tie, more after a long gap."""
    ratings: Array
    """Standardised."""


class Index(NamedTuple):
    rows: Rows
    starts: Indices
    """Item i occurs in the rows occurrences[starts[i]:starts[i + 1]], earliest first."""
    occurrences: Codes
    times: Floats
    """Of the occurrences."""
    item_features: Array
    """The first three are the logs of each item's counts: of all rows, late ones and liked ones."""


def fading(fades: Array) -> Array:
    """(steps, fades): the share of a weight that is left after each step."""
    table = fades ** (np.arange(BOUNDARY + 1)[:, None] / _TICKS)
    table[BOUNDARY] = 0
    return table.astype(np.float32)


def _step_lengths(gaps: Floats) -> Floats:
    return (gaps > 0) + 2 * np.log1p(gaps.clip(0) / 60)


class Encoding:
    """Turns any rows into the units of one training set."""

    def __init__(self, train: Ratings, ranks: Codes) -> None:
        self.ranks, self.has_times = ranks, train.times is not None
        self.mean, self.spread = train.values.mean(), train.values.std() or 1.0
        times = np.zeros(len(train)) if train.times is None else train.times
        gaps = np.diff(times)[np.diff(train.users) == 0]
        self.mean_step = _step_lengths(gaps).mean() if gaps.any() else 1.0
        self.usual_gap = np.median(gaps[gaps > 0]) if gaps.any() else 0.0
        self.last_time = times.max()

    def rows(self, items: Codes, times: Floats | None, values: Floats, lengths: Indices) -> Rows:
        """No sequence may be empty. Those without times end now, at the usual pace."""
        if times is None or not self.has_times:
            to_go = np.repeat(lengths.cumsum() - 1, lengths) - np.arange(len(items))
            times = self.last_time - self.usual_gap * to_go
        steps = _step_lengths(np.diff(times, prepend=times[:1])) * (_TICKS / self.mean_step)
        steps = np.ceil(steps).clip(0, BOUNDARY - 1).astype(np.uint8)
        steps[lengths.cumsum() - lengths] = BOUNDARY
        ratings = ((values - self.mean) / self.spread).clip(-5, 5).astype(np.float32)
        return Rows(self.ranks[items], times, steps, ratings)


def index_of(train: Ratings, encoding: Encoding) -> Index:
    lengths = np.diff(train.starts)
    lengths = lengths[lengths > 0]
    rows = encoding.rows(train.items, train.times, train.values, lengths)
    by_time = np.argsort(rows.times, kind="stable").astype(np.int32)
    occurrences = by_time[np.argsort(rows.items[by_time], kind="stable")]
    counts = np.bincount(rows.items, minlength=train.n_items)
    liked = rows.ratings >= 0
    is_late = rows.times >= rows.times[by_time[len(train) * 19 // 20]]
    places = np.arange(len(train)) - train.starts[train.users]

    def mean(values: Array) -> Floats:
        return (np.bincount(rows.items, values, train.n_items) + 3 * values.mean()) / (counts + 3)

    features = [
        *(
            np.log1p(np.bincount(rows.items, kind, train.n_items))
            for kind in (None, is_late, liked)
        ),
        mean(rows.ratings),
        mean(np.log1p(places)),
        mean(np.repeat(np.log(lengths), lengths)),
        mean((places + 0.5) / np.repeat(lengths, lengths)),
        mean(np.log1p(rows.steps % BOUNDARY, dtype=np.float32)),
        mean(np.roll(places == 0, -1)),
    ]
    item_features = np.column_stack(features).astype(np.float32)
    starts = np.append(0, counts.cumsum())
    return Index(rows, starts, occurrences, rows.times[occurrences], item_features)
