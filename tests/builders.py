"""Small synthetic inputs, and ways to run the product on them."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd

from rlsvdpp.config import load_config
from rlsvdpp.datasets.ratings import canonical_ratings
from rlsvdpp.datasets.reading import read_rating_file
from rlsvdpp.datasets.splits import Parts
from rlsvdpp.datasets.synthetic import synthetic_ratings
from rlsvdpp.runner.plans import make_plan
from rlsvdpp.runner.worker import Worker

COMMAND = [sys.executable, "-m", "rlsvdpp"]
QUICK_SEQUENCE = {"n_networks": 1, "n_epochs": 1}
QUICK_BAYES = {"n_factors": 4, "n_sweeps": 8}


def ratings_of(rows):
    """From (user, item, rating, time) or (user, item, rating) tuples."""
    users, items, values, *times = zip(*rows, strict=True)
    user_ids, user_codes = np.unique(np.array(users, str), return_inverse=True)
    item_ids, item_codes = np.unique(np.array(items, str), return_inverse=True)
    times = np.array(times[0], float) if times else None
    return canonical_ratings(
        user_codes, item_codes, np.array(values, float), times, user_ids.tolist(), item_ids.tolist()
    )


def read_ratings(source, data):
    return read_rating_file(source, data).ratings


def frame_of(ratings):
    columns = {
        "user": ratings.user_ids[ratings.users],
        "item": ratings.item_ids[ratings.items],
        "rating": ratings.values,
    }
    return pd.DataFrame(columns if ratings.times is None else columns | {"time": ratings.times})


def rows_of(ratings):
    return list(frame_of(ratings).itertuples(index=False, name=None))


def small(seed=0, **options):
    return synthetic_ratings(
        **{"n_users": 60, "n_items": 50, "mean_count": 20} | options, seed=seed
    )


def crowded(seed):
    """Many ties in time, times within a second, and users and items with a single rating."""
    random = np.random.default_rng(seed)
    pairs = {(random.integers(25), random.integers(30)) for _ in range(500)}
    pairs |= {(25 + k, random.integers(30)) for k in range(12)}
    pairs |= {(random.integers(25), 30 + k) for k in range(12)}
    return ratings_of(
        (f"u{user}", f"{item}", random.integers(1, 6), random.integers(40) / 2)
        for user, item in sorted(pairs)
    )


def write_csv(path, ratings):
    frame_of(ratings).to_csv(path, index=False)
    return path


def config_of(**settings):
    return load_config(None, settings)


def planned(ratings, folder, test=None, **settings):
    worker = Worker(Parts(ratings, test), folder)
    return worker, make_plan(config_of(**settings), worker.parts, {})


def results_of(run):
    return json.loads(run.stdout)["results"]


def untimed(rows):
    return [{key: value for key, value in row.items() if key != "fit_seconds"} for row in rows]


def start(*args, cwd, **options):
    """The command in a process of its own."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("RLSVDPP_")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": env}
    return subprocess.Popen([*COMMAND, *map(str, args)], cwd=cwd, **pipes | options)


def output_of(process):
    out, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return out
