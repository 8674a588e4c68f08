"""Each user's ratings in a random order."""

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Array, Codes, Indices
from rlsvdpp.runtime.compiled import kernel


def shuffled_within_users(ratings: Ratings, random: np.random.Generator) -> Codes:
    """Row numbers that keep each user's rows together, in a uniformly random order."""
    rows = np.empty(len(ratings), np.int32)
    _shuffle(ratings.starts, random.integers(0, 2**32, len(ratings), np.uint32), rows)
    return rows


@kernel
def _shuffle(starts: Indices, draws: Array, rows: Codes) -> None:
    for user in range(len(starts) - 1):
        first = starts[user]
        for row in range(first, starts[user + 1]):  # Fisher-Yates, inside out.
            other = first + ((draws[row] * (row - first + 1)) >> 32)
            rows[row] = rows[other]
            rows[other] = row
