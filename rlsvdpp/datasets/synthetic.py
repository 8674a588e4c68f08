"""Seeded synthetic ratings with planted taste and order effects."""

import numpy as np

from rlsvdpp.datasets.ratings import Ratings, canonical_ratings
from rlsvdpp.runtime.seeds import random_stream

_FACTORS = 4
_FIRST_TIME = 1.5e9
_MEMORY = 0.85


def synthetic_ratings(
    n_users: int = 1000,
    n_items: int = 400,
    mean_count: int = 80,
    order_effect: float = 0.45,
    seed: int = 0,
) -> Ratings:
    """Whole stars from 1 to 5: biases + taste + drift + noise.

    The drift is a user bias that varies from one rating to the next, with standard deviation
    `order_effect`. At zero, order and time say nothing about a rating.
    """
    random = random_stream(seed, "synthetic")
    counts = random.lognormal(np.log(mean_count) - 0.125, 0.5, n_users).astype(np.int64)
    counts = counts.clip(3, n_items)
    # The largest Gumbel-perturbed log weights are a weighted draw without replacement.
    appeal = random.gumbel(size=(n_users, n_items)) - 0.7 * np.log(np.arange(n_items) + 10)
    favourites = np.argsort(-appeal, axis=1)
    users, places = np.nonzero(np.arange(n_items) < counts[:, None])
    items = favourites[users, places][np.lexsort((random.random(len(users)), users))]

    drift = random.normal(size=(counts.max(), n_users))
    for place in range(1, len(drift)):
        drift[place] = _MEMORY * drift[place - 1] + (1 - _MEMORY**2) ** 0.5 * drift[place]
    tastes, traits = (random.normal(0, 0.45, (n, _FACTORS)) for n in (n_users, n_items))
    liking = (
        3.5
        + random.normal(0, 0.35, n_users)[users]
        + random.normal(0, 0.45, n_items)[items]
        + (tastes[users] * traits[items]).sum(axis=1)
        + order_effect * drift[places, users]
        + random.normal(0, 0.55, len(users))
    )
    gaps = random.choice([0, 20, 200, 2e5], drift.shape, p=[0.15, 0.55, 0.25, 0.05])
    times = _FIRST_TIME + random.integers(0, 10**7, n_users) + gaps.cumsum(axis=0)
    stars = liking.round().clip(1, 5)
    return canonical_ratings(users, items, stars, times[places, users], *_ids(n_users, n_items))


def synthetic_clicks(
    n_users: int = 600,
    n_items: int = 400,
    length: int = 15,
    order_effect: float = 0.4,
    seed: int = 0,
) -> Ratings:
    """Users click by popularity and taste, or with chance `order_effect` on the last item's sequel.

    At zero, any order of a user's clicks is as likely as any other.
    """
    random = random_stream(seed, "synthetic clicks")
    tastes, traits = (random.normal(0, 0.8, (n, _FACTORS)) for n in (n_users, n_items))
    appeal = tastes @ traits.T - 0.7 * np.log(np.arange(n_items) + 10)
    favourites = np.argsort(-(appeal + random.gumbel(size=appeal.shape)), axis=1)[:, :length]
    items, sequels = random.permuted(favourites, axis=1), random.permutation(n_items)
    for place in range(1, length):
        follows = random.random(n_users) < order_effect
        items[follows, place] = sequels[items[follows, place - 1]]
    times = _FIRST_TIME + random.integers(1, 10**5, items.shape).cumsum(axis=1)
    users, ones = np.arange(n_users).repeat(length), np.ones(items.size)
    return canonical_ratings(users, items.ravel(), ones, times.ravel(), *_ids(n_users, n_items))


def _ids(n_users: int, n_items: int) -> tuple[list[str], list[str]]:
    return [f"u{k + 1}" for k in range(n_users)], [f"i{k + 1}" for k in range(n_items)]
