"""What the corrections gain over SVD++ under each protocol, and how much of it is from order."""

from pathlib import Path

import numpy as np
import pandas as pd
from measuring import show

import rlsvdpp
from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.shuffling import shuffled_within_users
from rlsvdpp.datasets.sources import load_ratings

_SETS = ["ml-1m", "ml-100k", "ml-latest-small"]
_MODELS = {"bases": "svdpp", "corrections": "q,trace"}
PROTOCOLS = [
    ("random", "train"),
    ("user-time", "train"),
    ("user-time", "revealed"),
    ("global-time", "train"),
    ("global-time", "revealed"),
]


def _gains(ratings: object, data_dir: Path, kind: str, history: str) -> list[str]:
    split = {"kind": kind, "repeats": 3}
    return _cells(
        rlsvdpp.evaluate(ratings, split=split, history=history, data_dir=data_dir, **_MODELS)
    )


def _cells(rows: pd.DataFrame) -> list[str]:
    return [
        f"{row.gain:+.4f} ± {(row.gain_high - row.gain_low) / 2:.4f}"
        for row in rows[1:].itertuples()
    ]


def by_protocol(data_dir: Path) -> None:
    rows = [
        [name, *protocol, *_gains(name, data_dir, *protocol)]
        for name in _SETS
        for protocol in PROTOCOLS
    ]
    show("Gain over SVD++", ["Data", "Split", "History", "q", "trace"], rows, text=3)


def without_order(data_dir: Path) -> None:
    ratings = load_ratings(DataConfig(source="ml-1m"), data_dir).ratings
    frame = pd.DataFrame({"user": ratings.users, "item": ratings.items, "rating": ratings.values})
    # Each user keeps the same moments, and so the same bursts, but not what was rated in them.
    shuffled = ratings.times[shuffled_within_users(ratings, np.random.default_rng(0))]
    # Ratings that share a second cannot be each other's past if only one of them is kept.
    timed = frame.assign(time=ratings.times)
    single = timed.sample(frac=1, random_state=0).drop_duplicates(["user", "time"])
    variants = {
        "Times shuffled within each user": frame.assign(time=shuffled),
        "One rating kept for each user and second": single,
        "As many ratings kept at random": timed.sample(len(single), random_state=0),
    }
    rows = [[name, *_gains(data, data_dir, "random", "train")] for name, data in variants.items()]
    # A test rating that comes half a second early sees no training rating of its own second.
    test = timed.sample(frac=0.2, random_state=0)
    for name, lead in {"One split, unaltered": 0, "The same, hiding each test second": 0.5}.items():
        parts = {"ratings": timed.drop(test.index), "test": test.assign(time=test.time - lead)}
        rows.append([name, *_cells(rlsvdpp.evaluate(**parts, **_MODELS))])
    show("Gain over SVD++ on altered ML-1M, random 80/20", ["Ratings", "q", "trace"], rows)
