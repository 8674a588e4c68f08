"""The rating levels that index the Q-table."""

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Array, Floats

MAX_LEVELS, BINS = 21, 10


def rating_levels(train: Ratings, max_levels: int = MAX_LEVELS, bins: int = BINS) -> Floats:
    """The distinct training ratings, or on a continuous scale the middles of equal-count bins."""
    if len(train.distinct_values) <= max_levels:
        return train.distinct_values
    middles = (np.arange(bins) + 0.5) / bins
    return np.unique(np.quantile(train.values, middles, method="nearest"))


def nearest_level(levels: Floats, values: Floats) -> Array:
    """Each value's level number, as uint8. Halves round up."""
    numbers = np.zeros(len(values), np.uint8)
    for edge in (levels[1:] + levels[:-1]) / 2:  # For a few levels, faster than a binary search.
        numbers += values >= edge
    return numbers
