"""The default `bayes` fit beside that of another checkout, on ML-1M and on sparse synthetic data.

Usage: python benchmarks/bayes_speed.py OTHER_CHECKOUT [--data-dir DIR] [--repeats N] [--jobs N].
Set NUMBA_CPU_NAME and NUMBA_CPU_FEATURES to compile both for another instruction set.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import mean, median

import numpy as np
from measuring import HERE, ratio, run_command, seconds, show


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


def evaluate(checkout: Path, *options: object) -> tuple[float, float, float]:
    """The test RMSE, the fit's time, and the whole process's."""
    command = ["evaluate", "--set", "bases=bayes", "--set", "corrections=[]", "--format", "json"]
    run = run_command(*command, *options, PYTHONPATH=str(checkout), PYTHONSAFEPATH="1")
    result = run.json["results"][0]
    return result["rmse"], result["fit_seconds"], run.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--data-dir")
    parser.add_argument("--jobs")
    parser.add_argument("--repeats", type=int, default=1, help="seeds; times are their median")
    arguments = parser.parse_args()
    if not (arguments.other / "rlsvdpp").is_dir():
        parser.error(f"{arguments.other} is not a checkout of rlsvdpp")
    given = {"--data-dir": arguments.data_dir, "--jobs": arguments.jobs}
    options = [f"{name}={value}" for name, value in given.items() if value]
    checkouts, rows = (arguments.other.resolve(), HERE.parent.resolve()), []
    with tempfile.TemporaryDirectory() as folder:
        write_sparse(sparse := Path(folder, "sparse.csv"))
        for checkout in checkouts:  # Compiles.
            evaluate(checkout, "--data", sparse, "--set", "bayes={n_sweeps: 2, n_neighbours: 4}")
        for name, data in {"Sparse, synthetic": sparse, "ML-1M": "ml-1m"}.items():
            runs = [
                [evaluate(path, "--data", data, f"--seed={seed}", *options) for path in checkouts]
                for seed in range(arguments.repeats)
            ]
            rmses, *times = np.transpose(runs)
            row = [name, *(f"{mean(values):.4f}" for values in rmses)]
            for other, this in ([median(values) for values in pair] for pair in times):
                row += [seconds(other), seconds(this), ratio(other, this)]
            rows.append(row)
    headings = ["Data", "Other's RMSE", "RMSE", "Other's fit", "Fit", "Ratio"]
    show("bayes, by default", [*headings, "Other's process", "Process", "Ratio"], rows)


if __name__ == "__main__":
    main()
