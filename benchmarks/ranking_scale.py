"""A ranker's fit time, peak memory and time for one list, on synthetic clicks.

Usage: python ranking_scale.py sequence|ease [ROWS ITEMS [SPLIT]]. Prints JSON. Run it twice, since
the first run compiles. Peak memory includes the data, and needs Linux.
"""

import json
import resource
import sys
from time import perf_counter, process_time

import numpy as np

from rlsvdpp.config.schema import SplitConfig
from rlsvdpp.datasets.history import ListQueries, whole_history
from rlsvdpp.datasets.ratings import Ratings, canonical_ratings
from rlsvdpp.models.contract import Context
from rlsvdpp.models.ease import Ease
from rlsvdpp.models.sequence import Sequence
from rlsvdpp.runtime.machine import core_count, limited_blas


def clicks(n_rows: int, n_items: int) -> Ratings:
    """Users of 100 clicks on average wander around a ring of items with Zipf-like popularity."""
    random, n_users = np.random.default_rng(0), n_rows // 100
    activity = random.lognormal(0, 1, n_users)
    users = np.arange(n_users, dtype=np.int32).repeat(
        random.multinomial(int(n_rows * 1.05), activity / activity.sum())
    )
    appeal = random.permutation(1 / (np.arange(n_items) + 100)).cumsum()
    jumps = np.where(random.random(len(users)) < 0.1, 1, 0.002)
    places = (random.normal(size=len(users)) * jumps).cumsum() % 1
    items = np.searchsorted(appeal / appeal[-1], places)
    times = random.integers(0, 10**7, len(users)) + random.integers(0, 10**8, n_users)[users]
    times = times[np.lexsort((times, users))]
    ids = ([str(code) for code in range(count)] for count in (n_users, n_items))
    return canonical_ratings(users, items, np.ones(len(users)), times, *ids).without_repeats()


def main(name: str, rows: str = "1e7", items: str = "1e5", split: str = "user-time") -> None:
    train = clicks(int(float(rows)), int(float(items)))
    context = Context(threads=core_count(), split=SplitConfig(kind=split))
    with limited_blas(1):
        started, cpu = perf_counter(), process_time()
        scorer = {"sequence": Sequence, "ease": Ease}[name]().fit(train, context)
        result = {"fit_seconds": perf_counter() - started, "fit_cpu_seconds": process_time() - cpu}
        waits = []
        for user in np.arange(min(300, train.n_users), dtype=np.int32)[:, None]:
            started = perf_counter()
            scorer.score_items(ListQueries(user, None, whole_history(train, user)))
            waits.append(1000 * (perf_counter() - started))
    result |= {"list_ms_median": np.median(waits), "list_ms_p95": np.quantile(waits, 0.95)}
    result["gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(json.dumps({"rows": len(train), "items": train.n_items} | result))


if __name__ == "__main__":
    main(*sys.argv[1:])
