"""Each user's ratings in a random order."""

from zlib import crc32

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Array, Codes, Ids, Indices
from rlsvdpp.runtime.compiled import kernel


def shuffled_within_users(
    ratings: Ratings, random: np.random.Generator, users: Codes | None = None
) -> Codes:
    """Row numbers, user by user in the order of `users`, and uniformly shuffled within each."""
    users = np.arange(ratings.n_users, dtype=np.int32) if users is None else users
    rows = random.integers(0, 2**31, len(ratings), np.int32)
    _shuffle(users, ratings.starts, rows)
    return rows


def ties_shuffled(ratings: Ratings, seed: int) -> Ratings:
    """A user's rows that share a time, in the order of a seeded hash of user and item.

    The order of item ids would give the next item away.
    """
    opens = np.diff(ratings.users, prepend=-1) != 0
    if ratings.times is not None:
        opens[1:] |= np.diff(ratings.times) != 0
    hashes = id_hashes(ratings.user_ids, seed)[ratings.users] * np.uint64(3)
    hashes += id_hashes(ratings.item_ids, seed)[ratings.items]
    keys = _mixed(hashes) >> np.uint64(32)
    keys |= opens.cumsum(dtype=np.uint64) << np.uint64(32)
    return ratings.taken(np.argsort(keys, kind="stable"))


def id_hashes(ids: Ids, seed: int) -> Array:
    """A seeded number for each id, which no other id affects."""
    sums = np.fromiter((crc32(name.encode(errors="surrogatepass")) for name in ids), np.uint64)
    return _mixed(sums | np.uint64(seed % 2**32 << 32))


def _mixed(values: Array) -> Array:
    """SplitMix64's finaliser, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values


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
