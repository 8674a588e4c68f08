"""myFM's Bayesian timeSVD++ flipped (Rendle, Zhang and Koren 2019), on given rows.

The response is an ordered probit, which is myFM's most accurate model of star ratings.
Usage: python myfm_run.py ROWS.npz RANK SWEEPS. Prints {"rmse", "seconds"} as JSON.

ROWS.npz holds train_ and test_ arrays of users, items, values and times. Users and items are
codes from 0, and −1 is one that the training rows lack. The features and their prior groups are
those of myFM's own MovieLens example: the day, the user with the items that they rated, and the
item with the users who rated it. The clock covers building them, sampling and predicting.
"""

import json
import sys
from time import perf_counter

import numpy as np
from myfm import MyFMOrderedProbit, RelationBlock
from scipy import sparse

BURN_IN = 5
DAY = 86_400


def one_hot(codes, width):
    """A row for each code, which is empty for −1."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), (len(codes), width))


def with_partners(rated):
    """For each row of `rated`: its own indicator, then its partners, scaled to length 1."""
    partners = sparse.diags(rated.getnnz(axis=1).clip(1) ** -0.5) @ rated
    return sparse.hstack([sparse.identity(rated.shape[0]), partners], format="csr")


def block(features, codes):
    """Only the ids in use, since myFM spends time on every row of a block."""
    used, places = np.unique(codes, return_inverse=True)
    return RelationBlock(places, one_hot(used, features.shape[0]) @ features)


def main(path, rank, sweeps):
    rows = dict(np.load(path))
    started = perf_counter()
    n_users, n_items = rows["train_users"].max() + 1, rows["train_items"].max() + 1
    rated = one_hot(rows["train_users"], n_users).T @ one_hot(rows["train_items"], n_items)
    features = {"users": with_partners(rated.tocsr()), "items": with_partners(rated.T.tocsr())}
    known_days = np.unique(rows["train_times"] // DAY)

    def design(part):
        days = rows[f"{part}_times"] // DAY
        codes = np.where(np.isin(days, known_days), np.searchsorted(known_days, days), -1)
        blocks = [block(features[side], rows[f"{part}_{side}"]) for side in features]
        return one_hot(codes, len(known_days)), blocks

    (train_days, train_blocks), test = design("train"), design("test")
    burn_in = min(BURN_IN, sweeps - 1)
    levels, classes = np.unique(rows["train_values"], return_inverse=True)
    total = np.zeros(len(rows["test_values"]))

    def add_prediction(sweep, sample, hyperparameters, history):
        if sweep >= burn_in:
            total[:] += sample.oprobit_predict_proba(*test, 0) @ levels
        return False, None

    MyFMOrderedProbit(rank=rank, random_seed=0).fit(
        train_days,
        classes,
        X_rel=train_blocks,
        group_shapes=[len(known_days), n_users, n_items, n_items, n_users],
        n_iter=sweeps,
        n_kept_samples=1,
        callback=add_prediction,
    )
    errors = total / (sweeps - burn_in) - rows["test_values"]
    seconds = perf_counter() - started
    print(json.dumps({"rmse": float(np.sqrt(np.mean(errors**2))), "seconds": seconds}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
