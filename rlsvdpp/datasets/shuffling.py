"""Each user's ratings in a random order."""

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Codes, Indices
from rlsvdpp.runtime.compiled import kernel


def shuffled_within_users(
    ratings: Ratings, random: np.random.Generator, users: Codes | None = None
) -> Codes:
    """Row numbers, user by user in the order of `users`, and uniformly shuffled within each."""
    users = np.arange(ratings.n_users, dtype=np.int32) if users is None else users
    rows = random.integers(0, 2**31, len(ratings), np.int32)
    _shuffle(users, ratings.starts, rows)
    return rows


@kernel
def _shuffle(users: Codes, starts: Indices, rows: Codes) -> None:
    """Fisher-Yates, inside out. Each place holds its random draw until its turn comes."""
    first = 0
    for user in users:
        count = starts[user + 1] - starts[user]
        for k in range(count):
            other = first + ((rows[first + k] * (k + 1)) >> 31)
            rows[first + k] = rows[other]
            rows[other] = starts[user] + k
        first += count
