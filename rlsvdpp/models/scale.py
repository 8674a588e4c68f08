"""Surprise's learning rates and similarities suit five stars, so other scales are converted."""

from rlsvdpp.datasets.ratings import Ratings

_SPREAD_OF_STARS = 1.1
_FARTHEST = 20
"""A rating more stars than this from the mean makes SGD run away."""


def star_size(train: Ratings) -> float:
    """How much of the ratings' unit makes one star."""
    low, high = train.distinct_values[[0, -1]]
    if low == high or (3.5 <= high - low <= 5):
        return 1.0
    spread, mean = train.values.std(), train.values.mean()
    size = (high - low) / 4
    if not 0.7 <= spread / size <= 1.7:  # Outliers or two levels: the range says little.
        size = spread / _SPREAD_OF_STARS
    return float(max(size, max(high - mean, mean - low) / _FARTHEST))
