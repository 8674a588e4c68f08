"""`bayes` beside that of another checkout, on ML-1M and on sparse synthetic data.

Usage: python benchmarks/bayes_speed.py OTHER_CHECKOUT [--data-dir DIR] [--repeats N] [--only JOB].
The jobs are one call of `rlsvdpp.fit`, and the whole of `evaluate` with `q`, `trace` or neither.
Set NUMBA_CPU_NAME and NUMBA_CPU_FEATURES to compile both for another instruction set.
"""

import argparse
import math
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from measuring import HERE, ratio, run_command, run_process, seconds, show

_FIT = """
import sys, time, rlsvdpp
options = {"base": "bayes", "correction": "none", "all_data": False, "data_dir": sys.argv[3]}
rlsvdpp.fit(sys.argv[1], bayes={"n_sweeps": 2, "n_neighbours": 0}, **options)  # Imports.
started = time.perf_counter()
rlsvdpp.fit(sys.argv[1], seed=int(sys.argv[2]), **options)
print(time.perf_counter() - started)
"""


def write_sparse(path: Path) -> None:
    """100,000 star ratings, of which 80,000 train, by 16,000 users of 10,000 items."""
    rng, count, n_users, n_items = np.random.default_rng(1), 100_000, 16_000, 10_000
    activity, appeal = rng.lognormal(0, 0.5, n_users), (np.arange(n_items) + 10.0) ** -0.7
    users = rng.choice(n_users, count, p=activity / activity.sum())
    items = rng.choice(n_items, count, p=appeal / appeal.sum())
    left, right = rng.normal(0, 0.45, (n_users, 5))[users], rng.normal(0, 0.45, (n_items, 5))[items]
    sessions = 3 * users + rng.integers(0, 3, count)
    times = rng.integers(14e8, 15e8, 3 * n_users)[sessions] + rng.integers(0, 600, count)
    scores = 3.8 + left[:, 0] + right[:, 0] + (left * right)[:, 1:].sum(axis=1)
    scores += rng.normal(0, 0.3, 3 * n_users)[sessions] + rng.normal(0, 0.6, count)
    rows = np.column_stack([users, items, scores.round().clip(1, 5), times])
    np.savetxt(path, rows, "%d", ",", header="user,item,rating,timestamp", comments="")


def fit(checkout: Path, data: object, seed: int, data_dir: str) -> tuple[float, float]:
    run = run_process(sys.executable, "-c", _FIT, data, seed, data_dir, **_using(checkout))
    return math.nan, run.json


def evaluate(
    checkout: Path, data: object, seed: int, data_dir: str, corrections: str
) -> tuple[float, float]:
    """The last row's test RMSE, and the whole process's time."""
    command = ["evaluate", "--data", data, "--seed", seed, "--data-dir", data_dir, "--format=json"]
    command += ["--set", "bases=bayes", "--set", f"corrections={corrections}"]
    run = run_command(*command, **_using(checkout))
    return run.json["results"][-1]["rmse"], run.seconds


def _using(checkout: Path) -> dict[str, str]:
    return {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"}


JOBS = {
    "fit": fit,
    "q": partial(evaluate, corrections="q"),
    "trace": partial(evaluate, corrections="trace"),
    "plain": partial(evaluate, corrections="[]"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--data-dir", default="data")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--repeats", type=int, default=1, help="seeds; times are their median")
    options = parser.parse_args()
    if not (options.other / "rlsvdpp").is_dir():
        parser.error(f"{options.other} is not a checkout of rlsvdpp")
    checkouts, rows = (options.other.resolve(), HERE.parent.resolve()), []
    with tempfile.TemporaryDirectory() as folder:
        write_sparse(sparse := Path(folder, "sparse.csv"))
        for checkout in checkouts:  # Compiles.
            quick = ["--set=bases=bayes", "--set=corrections=q,trace", "--set=bayes.n_sweeps=2"]
            run_command("evaluate", "--data", sparse, *quick, **_using(checkout))
        sources = {"Sparse, synthetic": sparse, "ML-1M": "ml-1m"}
        for (name, data), job in product(sources.items(), options.only):
            runs = [
                [JOBS[job](path, data, seed, options.data_dir) for path in checkouts]
                for seed in range(options.repeats)
            ]
            rmses, (other, this) = np.mean(runs, axis=0)[:, 0], np.median(runs, axis=0)[:, 1]
            row = [name, job, *("" if math.isnan(each) else f"{each:.4f}" for each in rmses)]
            rows.append([*row, seconds(other), seconds(this), ratio(other, this)])
    headings = ["Data", "Job", "Other's RMSE", "RMSE", "Other's time", "Time", "Ratio"]
    show("bayes, by default", headings, rows, text=2)


if __name__ == "__main__":
    main()
