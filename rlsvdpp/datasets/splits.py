"""Cutting ratings into training, validation and test parts."""

from dataclasses import dataclass

import numpy as np

from rlsvdpp.config.schema import TIME_SPLITS, SplitConfig
from rlsvdpp.datasets.queries import Queries, locate
from rlsvdpp.datasets.ratings import Ratings, merged
from rlsvdpp.runtime.arrays import Mask
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.seeds import random_stream


@dataclass(frozen=True)
class Split:
    train: Ratings
    held_out: Ratings
    queries: Queries
    """The held-out rows in the training part's codes, without their ratings."""


@dataclass(frozen=True)
class Fold:
    """Which of a config's test parts: repeats count the seed up, and kfold counts the index."""

    seed: int
    index: int = 0
    all_data: bool = False
    """Train on every rating, and leave no test part."""


def folds_of(config: SplitConfig, seed: int) -> list[Fold]:
    count = config.folds if config.kind == "kfold" else 1
    return [Fold(seed + repeat, k) for repeat in range(config.repeats) for k in range(count)]


def split_of(train: Ratings, held_out: Ratings) -> Split:
    return Split(train, held_out, locate(train, held_out))


@dataclass(frozen=True)
class Parts:
    """Ratings as they were read, and the test file's where the split is given as files."""

    ratings: Ratings
    test: Ratings | None = None

    @property
    def testable(self) -> Ratings:
        """The ratings that test parts are drawn from."""
        return self.ratings if self.test is None else self.test

    @property
    def has_times(self) -> bool:
        return self.ratings.times is not None and self.testable.times is not None

    def cut(self, config: SplitConfig, fold: Fold) -> Split:
        if self.test is None:
            return cut_test(self.ratings, config, fold)
        split = split_of(self.ratings.without_repeats(), self.test.without_repeats())
        _refuse_overlap(split)
        return split

    def training(self, config: SplitConfig, fold: Fold) -> Ratings:
        if fold.all_data:
            everything = self.ratings if self.test is None else merged(self.ratings, self.test)
            return everything.without_repeats()
        return self.cut(config, fold).train


def _refuse_overlap(split: Split) -> None:
    train, test, queries = split.train, split.held_out, split.queries
    known = np.flatnonzero((queries.users >= 0) & (queries.items >= 0))
    shape = (train.n_users, train.n_items)
    asked = np.ravel_multi_index((queries.users[known], queries.items[known]), shape)
    rated = np.ravel_multi_index((train.users, train.items), shape)
    shared = known[np.isin(asked, rated, assume_unique=True)]
    if len(shared):
        user, item = test.user_ids[test.users[shared[0]]], test.item_ids[test.items[shared[0]]]
        raise InputError(
            f"The training and test files overlap: {len(shared):,} of the {len(test):,} test "
            f"pairs are in both, such as user '{user}' with item '{item}'. A model would be "
            "tested on ratings that it has seen."
        )


def cut_test(ratings: Ratings, config: SplitConfig, fold: Fold) -> Split:
    if config.kind != "global-time":  # There, the future must not delete a training row.
        ratings = ratings.without_repeats()
    fraction = 1 / config.folds if config.kind == "kfold" else config.test_fraction
    held = _held_out(ratings, config.kind, fraction, fold.index, fold.seed, "test")
    train, test = _sides(ratings, held, config.kind, "test")
    if ratings.n_repeats:
        train, test = train.without_repeats(), test.without_repeats()
    return split_of(train, test)


def cut_validation(train: Ratings, config: SplitConfig, seed: int, part: int = 0) -> Split:
    """A validation part, cut from the training part as the test part was.

    Further parts are disjoint from it. Under time splits each lies just before the last one.
    """
    kind, fraction = config.kind, config.validation_fraction
    if kind in TIME_SPLITS and part:
        train, part = cut_validation(train, config, seed, part - 1).train, 0
    held = _held_out(train, kind, fraction, part, seed, "validation")
    return split_of(*_sides(train, held, kind, "validation"))


def _held_out(
    ratings: Ratings, kind: str, fraction: float, part: int, seed: int, purpose: str
) -> Mask:
    if kind not in TIME_SPLITS:
        first, last = (round(len(ratings) * fraction * edge) for edge in (part, part + 1))
        order = np.arange(len(ratings), dtype=np.int32)
        random_stream(seed, purpose).shuffle(order)
        held = np.zeros(len(ratings), np.bool_)
        held[order[first:last]] = True
        return held
    if ratings.times is None:
        raise InputError(f"A {kind} split needs times, and these ratings have no time column.")
    if kind == "user-time":
        if len(ratings) > 1 and ratings.times.min() == ratings.times.max():
            raise InputError("A user-time split needs an order, and all ratings share one time.")
        counts = np.diff(ratings.starts)
        n_held = np.floor(counts * fraction + 0.5).astype(np.int64)
        if purpose == "validation" and not n_held.any():
            n_held += 1
        n_held = np.minimum(n_held, counts - 1)
        return np.arange(len(ratings)) >= np.repeat(ratings.starts[1:] - n_held, counts)
    # The second at the cut-off goes whole to one side: the one that gives the nearer fraction.
    second = np.floor(np.quantile(ratings.times, 1 - fraction, method="higher"))
    options = [ratings.times >= second, ratings.times >= second + 1]
    return min(options, key=lambda held: abs(held.mean() - fraction) if held.any() else np.inf)


def _sides(ratings: Ratings, held: Mask, kind: str, purpose: str) -> tuple[Ratings, Ratings]:
    if held.all() or not held.any():
        reason = {
            "user-time": "Users have too few ratings each",
            "global-time": "Too many ratings share one time",
        }.get(kind, "There are too few ratings")
        setting = "folds" if (kind, purpose) == ("kfold", "test") else f"{purpose}_fraction"
        raise InputError(
            f"The {kind} split of {len(ratings):,} ratings leaves the "
            f"{'training' if held.any() else purpose} part empty. {reason} for split.{setting}."
        )
    return ratings.subset(~held), ratings.subset(held)
