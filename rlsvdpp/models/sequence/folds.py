"""Queries for the second stage to learn from, held out as the judged rows will be."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rlsvdpp.datasets.history import History
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.contract import Context
from rlsvdpp.runtime.arrays import Indices, Mask
from rlsvdpp.runtime.seeds import random_stream

_NEXT_QUERIES, _LIST_QUERIES = 120_000, 30_000
_MAX_DEPTH, _FOLDS = 20, 4
_PAUSE = 0.5
"""The seconds that end a burst of rows."""
_MAX_HELD = 0.125
"""The share of rows that a fold may hide before its signals grow unlike the final ones."""


class Fold(NamedTuple):
    held: Mask
    """The training rows that the signals must not know."""
    history: History
    ends: Indices
    """Query k is to predict the rows history.stop[k]:ends[k]."""


def folds_of(train: Ratings, context: Context) -> list[Fold]:
    """Those that have a query."""
    random, split = random_stream(context.seed, "sequence", "folds"), context.split
    kind = "random" if train.times is None else str(split.kind)
    fraction = min(1 / split.folds if kind == "kfold" else split.test_fraction, 0.4)
    if kind in ("last", "user-time"):
        folds = _tails(train, 0 if kind == "last" else fraction, random)
    elif kind == "global-time":
        folds = _cut_offs(train, fraction, random)
    else:
        n_folds = min(-(-_LIST_QUERIES // train.n_users), _FOLDS)
        masks = (random.random(len(train)) < fraction for _ in range(n_folds))
        folds = (_whole_lists(train, held, held, random) for held in masks)
    return [fold for fold in folds if len(fold.ends)]


def _tails(train: Ratings, fraction: float, random: np.random.Generator) -> Iterator[Fold]:
    """Each fold hides some users' latest rows, and asks at several points among them."""
    assert train.times is not None
    counts = np.diff(train.starts)
    to_go = train.starts[1:][train.users] - np.arange(len(train))
    if fraction:
        depths = np.minimum(np.ceil(counts * 1.5 * fraction).astype(np.int64), counts - 1)
        turn, rest = np.divmod(depths[train.users] - to_go, (depths // 5).clip(1)[train.users])
        asked, budget = (rest == 0) & (turn < 4), _LIST_QUERIES
    else:
        # A user's last row always ends a burst, so the targets here must too.
        asked = (to_go == 1) | (np.diff(train.times, append=0) >= _PAUSE)
        each = np.clip(_NEXT_QUERIES // train.n_users, 4, _MAX_DEPTH)
        depths, budget = np.minimum(int(each / asked.mean()), counts // 2), _NEXT_QUERIES
    hidden = to_go <= depths[train.users]
    stops = np.flatnonzero(asked & hidden)
    chosen = random.permutation(train.n_users)
    chosen = chosen[
        np.bincount(train.users[stops], minlength=len(chosen))[chosen].cumsum() <= budget
    ]
    n_folds = min(int(depths[chosen].sum() / len(train) / _MAX_HELD) + 1, _FOLDS)
    n_folds = max(n_folds, min(10**6 // len(train), 2 * _FOLDS))  # Small fits are cheap.
    for users in np.array_split(chosen, n_folds):
        held = hidden & np.isin(train.users, users)
        stop = stops[held[stops]]
        first = train.starts[train.users[stop]]
        ahead = np.maximum((stop - first) * fraction / (1 - fraction) + 0.5, 1).astype(np.int64)
        history = History(train.users, train.items, train.times, train.values, first, stop)
        yield Fold(held, history, stop + np.minimum(ahead, to_go[stop]))


def _cut_offs(train: Ratings, fraction: float, random: np.random.Generator) -> Iterator[Fold]:
    assert train.times is not None
    for end in 1 - fraction / 2 * np.arange(_FOLDS):
        cut_off, horizon = np.quantile(train.times, [end * (1 - fraction), end])
        held = train.times > cut_off
        yield _whole_lists(train, held, held & (train.times <= horizon), random)


def _whole_lists(train: Ratings, held: Mask, wanted: Mask, random: np.random.Generator) -> Fold:
    """One query for each user, from the rows that are kept to those that are wanted."""
    n_kept, n_wanted = (
        np.bincount(train.users[rows], minlength=train.n_users) for rows in (~held, wanted)
    )
    users = random.permutation(np.flatnonzero(n_kept * n_wanted))[:_LIST_QUERIES]
    order = np.lexsort((held, train.users))
    times = None if train.times is None else train.times[order]
    first = train.starts[users]
    stop = first + n_kept[users]
    history = History(train.users, train.items[order], times, train.values[order], first, stop)
    return Fold(held, history, stop + n_wanted[users])


def kept_rows(train: Ratings, held: Mask) -> Ratings:
    """In the same codes, so some ids are left with no rows."""
    rows = np.flatnonzero(~held)
    times = None if train.times is None else train.times[rows]
    return replace(
        train,
        users=train.users[rows],
        items=train.items[rows],
        values=train.values[rows],
        times=times,
    )
