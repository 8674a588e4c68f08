"""Seeded SYNTHETIC ratings files: large ones with MovieLens-like skew, and awkward ones."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

# Ratings, users and items. The large sets have as many of each as MovieLens at that size.
SHAPES = {
    "synthetic-10m": (10**7, 70_000, 10_700),
    "synthetic-32m": (32 * 10**6, 201_000, 84_000),
    "many-items": (10**7, 70_000, 100_000),
    "one-heavy-user": (950_000, 6000, 60_000),
    "million-users": (3 * 10**6, 10**6, 10_000),
    "long-ids": (10**6, 6000, 3700),
}
_ID = "reviewer-or-product-with-a-long-name-{:064x}"


def write_shape(name: str, folder: Path) -> Path:
    path = folder / f"{name}.csv"
    if path.exists():
        return path
    random = np.random.default_rng(0)
    n_ratings, n_users, n_items = SHAPES[name]
    activity = random.lognormal(0, 1.1, n_users).clip(max=25)
    counts = random.multinomial(n_ratings, activity / activity.sum())
    if name == "million-users":
        counts[:] = 3
    if name == "one-heavy-user":
        counts = np.append(counts, 50_000)
    users = np.repeat(np.arange(len(counts)), counts)
    # Popularity falls as 1 / (rank + 60)^1.2.
    log_appeal = -1.2 * np.log(np.arange(n_items) + 60)
    items = _distinct_items(counts, np.exp(log_appeal) / np.exp(log_appeal).sum(), random)
    liking = 3.5 + random.normal(0, 0.8, len(users))
    liking += random.normal(0, 0.4, len(counts))[users] + random.normal(0, 0.4, n_items)[items]
    for _ in range(3):
        liking += random.normal(0, 0.5, len(counts))[users] * random.normal(0, 0.5, n_items)[items]
    pauses = random.choice([0, 30, 10**5], len(users), p=[0.5, 0.48, 0.02]).cumsum()
    first_rows = np.repeat(counts.cumsum() - counts, counts)
    times = random.integers(10**9, 16 * 10**8, len(counts))[users] + pauses - pauses[first_rows]
    columns = {"userId": users + 1, "movieId": random.permutation(n_items)[items] + 1}
    if name == "long-ids":
        columns = {key: [_ID.format(code) for code in codes] for key, codes in columns.items()}
    columns |= {"rating": (2 * liking).round().clip(1, 10) / 2, "timestamp": times}
    folder.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(pa.table(columns), path.with_suffix(".partial"))
    return path.with_suffix(".partial").rename(path)


def _distinct_items(
    counts: np.ndarray, appeal: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Popular items more often, and no item twice for one user."""
    cumulative, drawn = appeal.cumsum(), []
    for count in counts.tolist():
        picks: dict[int, None] = {}
        while len(picks) < count:
            picks |= dict.fromkeys(cumulative[:-1].searchsorted(random.random(2 * count)).tolist())
        drawn.append(np.fromiter(picks, np.int32, count))
    return np.concatenate(drawn)
