"""Cutting ratings into training, validation and test parts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlsvdpp.config.schema import TIME_SPLITS, SplitConfig, SplitKind
from rlsvdpp.datasets.queries import Queries, locate
from rlsvdpp.datasets.ratings import Ratings, merged
from rlsvdpp.datasets.shuffling import ties_shuffled
from rlsvdpp.runtime.arrays import Mask
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.seeds import random_stream


class EmptyPartError(InputError):
    """The ratings leave nothing to hold out, or to train on."""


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
    time_advice: str = ""
    """Without times: a sentence on the columns that could hold them."""

    @property
    def testable(self) -> Ratings:
        """The ratings that test parts are drawn from."""
        return self.ratings if self.test is None else self.test

    @property
    def has_times(self) -> bool:
        return self.ratings.times is not None and self.testable.times is not None

    def cut(self, config: SplitConfig, fold: Fold, ranking: bool = False) -> Split:
        if self.test is None:
            split = cut_test(_in_order(self.ratings, fold, ranking), config, fold)
        else:
            parts = (_in_order(part, fold, ranking) for part in (self.ratings, self.test))
            split = split_of(*(part.without_repeats() for part in parts))
        if self.test is None and not (ranking and config.kind == "global-time"):
            return split
        seen = _seen_in_training(split)
        if not seen.any():
            return split
        if seen.all() or (self.test is not None and (split.train.is_rated or not ranking)):
            raise _overlap(split.held_out, seen)
        return split_of(split.train, split.held_out.subset(~seen))  # No list holds a seen item.

    def training(self, config: SplitConfig, fold: Fold, ranking: bool = False) -> Ratings:
        if fold.all_data:
            everything = self.ratings if self.test is None else merged(self.ratings, self.test)
            return _in_order(everything, fold, ranking).without_repeats()
        return self.cut(config, fold, ranking).train

    @cached_property
    def test_file_kind(self) -> SplitKind:
        """The split that the test file amounts to, which validation then imitates."""
        train, test = self.ratings, self.testable
        if train.times is None or test.times is None or train.times.min() == train.last_time:
            return "random"
        if test.times.min() >= train.last_time:
            return "global-time"
        queries = locate(train, test)
        known = queries.users >= 0
        lead = test.times[known] - train.times[train.starts[queries.users[known] + 1] - 1]
        if (lead < 0).any() or not lead.any() or len(train) == train.n_users:
            return "random"
        return "last" if len(test) == test.n_users else "user-time"


def _in_order(ratings: Ratings, fold: Fold, ranking: bool) -> Ratings:
    return ties_shuffled(ratings, fold.seed) if ranking else ratings


def _seen_in_training(split: Split) -> Mask:
    train, queries = split.train, split.queries
    known = (queries.users >= 0) & (queries.items >= 0)
    shape = (train.n_users, train.n_items)
    asked = np.ravel_multi_index((queries.users[known], queries.items[known]), shape)
    rated = np.ravel_multi_index((train.users, train.items), shape)
    known[known] = np.isin(asked, rated, assume_unique=True)
    return known


def _overlap(test: Ratings, seen: Mask) -> InputError:
    user, item = test.user_ids[test.users[seen][0]], test.item_ids[test.items[seen][0]]
    return InputError(
        f"The training and test parts overlap: {seen.sum():,} of the {len(test):,} test "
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
    """A validation part, cut from the training part as the test part was."""
    held = _held_out(train, config.kind, config.validation_fraction, part, seed, "validation")
    return split_of(*_sides(train, held, config.kind, "validation"))


def validation_parts(train: Ratings, config: SplitConfig, seed: int) -> Iterator[Split]:
    """Disjoint ones. Under time splits each lies just before the last."""
    yield (split := cut_validation(train, config, seed))
    with suppress(EmptyPartError):  # Going further back in time can run out of ratings.
        while config.kind in TIME_SPLITS:
            yield (split := cut_validation(split.train, config, seed))
        for part in range(1, int(1 / config.validation_fraction)):
            yield cut_validation(train, config, seed, part)


def _held_out(
    ratings: Ratings, kind: str | None, fraction: float, part: int, seed: int, purpose: str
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
    if kind != "global-time":
        if len(ratings) > 1 and ratings.times.min() == ratings.times.max():
            raise EmptyPartError(f"A {kind} split needs an order, and all ratings share one time.")
        counts = np.diff(ratings.starts)
        n_held = np.floor(counts * fraction + 0.5).astype(np.int64)
        if kind == "last" or (purpose == "validation" and not n_held.any()):
            n_held[:] = 1
        n_held = np.minimum(n_held, counts - 1)
        return np.arange(len(ratings)) >= np.repeat(ratings.starts[1:] - n_held, counts)
    # The second at the cut-off goes whole to one side: the one that gives the nearer fraction.
    second = np.floor(np.quantile(ratings.times, 1 - fraction, method="higher"))
    options = [ratings.times >= second, ratings.times >= second + 1]
    return min(options, key=lambda held: abs(held.mean() - fraction) if held.any() else np.inf)


def _sides(ratings: Ratings, held: Mask, kind: str | None, purpose: str) -> tuple[Ratings, Ratings]:
    if held.all() or not held.any():
        kind = kind or "random"
        reason = {
            "last": "Users have too few ratings each",
            "user-time": "Users have too few ratings each",
            "global-time": "Too many ratings share one time",
        }.get(kind, "There are too few ratings")
        setting = "folds" if (kind, purpose) == ("kfold", "test") else f"{purpose}_fraction"
        raise EmptyPartError(
            f"The {kind} split of {len(ratings):,} ratings leaves the "
            f"{'training' if held.any() else purpose} part empty. {reason}"
            + ("." if kind == "last" else f" for split.{setting}.")
        )
    return ratings.subset(~held), ratings.subset(held)
