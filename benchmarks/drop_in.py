"""Surprise's whole `cross_validate`, splitting included, with its own classes and with ours.

python benchmarks/drop_in.py DATA_DIR [ml-100k] [ml-1m]
"""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import surprise
from measuring import ratio, seconds, show
from surprise.model_selection import ShuffleSplit, cross_validate

from rlsvdpp import FastSVD, FastSVDpp

FILES = {"ml-100k": "u.data", "ml-1m": "ratings.dat"}
SPLITS = {"ml-100k": 5, "ml-1m": 1}  # Stock SVD++ takes minutes for each split of ML-1M.


def timed(kind: type, data: surprise.Dataset, splits: int) -> tuple[float, np.ndarray]:
    started = perf_counter()
    figures = cross_validate(kind(random_state=0), data, cv=ShuffleSplit(splits, random_state=0))
    return perf_counter() - started, np.append(figures["test_rmse"], figures["test_mae"])


def drop_in(data_dir: Path, names: list[str]) -> None:
    rows = []
    for name in names:
        data = surprise.Dataset.load_from_file(data_dir / name / FILES[name], surprise.Reader(name))
        FastSVD(n_epochs=1).fit(data.construct_trainset(data.raw_ratings[:9]))  # Compiles.
        for kinds in ((surprise.SVD, FastSVD), (surprise.SVDpp, FastSVDpp)):
            (theirs, expected), (ours, figures) = (
                timed(kind, data, SPLITS[name]) for kind in kinds
            )
            times = [seconds(theirs), seconds(ours), ratio(theirs, ours)]
            rows.append([name, kinds[1].__name__, *times, f"{abs(figures - expected).max():.0e}"])
    headings = ["Data", "Class", "Stock", "Ours", "Ratio", "Largest difference"]
    show("cross_validate on 80/20 splits", headings, rows, text=2)


if __name__ == "__main__":
    drop_in(Path(sys.argv[1]), sys.argv[2:] or list(FILES))
