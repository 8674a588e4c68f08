"""Cornac's MF at Surprise's SVD defaults. Usage: python cornac_run.py ROWS.npz

Prints the median fit time as JSON, on one thread (seeded) and on all cores (not repeatable).
"""

import json
import sys
from statistics import median
from time import perf_counter

import numpy as np
from cornac.data import Dataset
from cornac.models import MF

rows = np.load(sys.argv[1])
users, items, values = (rows[f"train_{name}"] for name in ("users", "items", "values"))
order = np.lexsort((np.random.default_rng(0).random(len(users)), users))  # Its fastest order.
user_map, item_map = ({code: code for code in range(codes.max() + 1)} for codes in (users, items))
columns = (users[order].astype(np.int64), items[order].astype(np.int64), values[order])
train = Dataset(len(user_map), len(item_map), user_map, item_map, columns)


def fit_seconds(seed: int | None) -> float:
    model = MF(k=100, max_iter=20, learning_rate=0.005, lambda_reg=0.02, use_bias=True, seed=seed)
    started = perf_counter()
    model.fit(train)
    return perf_counter() - started


repeats = range(5 if len(users) < 2e6 else 1)
seeds = {"one_thread": 0, "all_cores": None}
print(json.dumps({key: median(fit_seconds(seed) for _ in repeats) for key, seed in seeds.items()}))
