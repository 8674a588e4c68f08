"""What a researcher writes without rlsvdpp: load, split, fit and test SVD and SVD++.

Usage: python plain_surprise.py RATINGS SEPARATOR. Prints the time of each step as JSON.
"""

import json
import sys
from time import perf_counter

from surprise import SVD, Dataset, Reader, SVDpp, accuracy
from surprise.model_selection import train_test_split

started = perf_counter()
reader = Reader(line_format="user item rating timestamp", sep=sys.argv[2])
train, test = train_test_split(Dataset.load_from_file(sys.argv[1], reader), 0.2, random_state=0)
steps = {"load": perf_counter() - started}
for name, model in {
    "svd": SVD(random_state=0),
    "svdpp": SVDpp(random_state=0, cache_ratings=True),
}.items():
    started = perf_counter()
    model.fit(train)
    fitted = perf_counter()
    predictions = model.test(test)
    steps |= {f"{name}_fit": fitted - started, f"{name}_test": perf_counter() - fitted}
    steps[f"{name}_rmse"] = accuracy.rmse(predictions, verbose=False)
print(json.dumps(steps))
