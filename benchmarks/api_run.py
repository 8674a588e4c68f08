"""Times the Python API from a DataFrame. Usage: python api_run.py PAIRS.csv SOURCE DATA_DIR"""

import json
import sys
from pathlib import Path
from time import perf_counter

import pandas as pd

import rlsvdpp
from rlsvdpp.config import load_config
from rlsvdpp.datasets.sources import load_ratings

ratings = load_ratings(
    load_config(None, {"data.source": sys.argv[2]}).data, Path(sys.argv[3])
).ratings
frame = pd.DataFrame({"rating": ratings.values, "time": ratings.times})
frame["user"], frame["item"] = ratings.user_ids[ratings.users], ratings.item_ids[ratings.items]
pairs = pd.read_csv(sys.argv[1], usecols=["user", "item", "time"])
rlsvdpp.evaluate(config="demo.yaml")  # Imports are not the API's time.
steps = {}


def timed(name: str, work: object, *arguments: object, **options: object) -> object:
    started = perf_counter()
    result = work(*arguments, **options)
    steps[name] = perf_counter() - started
    return result


timed("evaluate", rlsvdpp.evaluate, frame, "ml1m.yaml")
model = timed("fit, SVD++", rlsvdpp.fit, frame)
timed("predict, the test part", model.predict, pairs)
timed("recommend, one user", model.recommend, frame["user"][0])
print(json.dumps(steps))
