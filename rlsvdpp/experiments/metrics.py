"""Errors for a whole grid of settings, and paired bootstrap intervals over users."""

import numpy as np

from rlsvdpp.corrections.base import Shifts
from rlsvdpp.runtime.arrays import Codes, Floats
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.seeds import random_stream

MAX_GROUPS = 20_000
"""Beyond this many, users are resampled in groups: as valid, at a cost that stops growing."""
_RESAMPLES = 1000
_RESAMPLES_PER_DRAW = 20


def grid_errors(
    predictions: Floats, shifts: Shifts, scale: tuple[float, float], truth: Floats
) -> tuple[Floats, Floats]:
    """The RMSE and the MAE of each setting. Neither depends on which other settings there are."""
    squared, absolute = np.zeros((2, shifts.table.shape[1]))
    _add_errors(predictions, shifts.cells, shifts.table, *scale, truth, squared, absolute)
    return np.sqrt(squared / len(truth)), absolute / len(truth)


def resampled_rmse(squared_errors: Floats, counts: Floats, seed: int) -> Floats:
    """Each model's RMSE, averaged over folds, on each resample of users: (resamples, models).

    `squared_errors` has shape (folds, models, users) and `counts` (folds, users). All folds and
    models share each resample, which pairs them.
    """
    present = counts.any(axis=0)
    sums = np.concatenate([squared_errors, counts[:, None]], axis=1)[:, :, present]
    by_user = np.ascontiguousarray(sums.reshape(-1, sums.shape[2]).T)
    totals = np.zeros((_RESAMPLES, by_user.shape[1]))
    random = random_stream(seed, "bootstrap")
    for first in range(0, _RESAMPLES, _RESAMPLES_PER_DRAW):
        draws = random.integers(0, len(by_user), (_RESAMPLES_PER_DRAW, len(by_user)), np.int32)
        _add_drawn(by_user, draws, totals[first:])
    totals = totals.reshape(_RESAMPLES, *sums.shape[:2])
    return np.sqrt(totals[:, :, :-1] / np.maximum(totals[:, :, -1:], 1)).mean(axis=1)


def interval(resampled: Floats) -> tuple[float, float]:
    """The 95% percentile interval."""
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)


@kernel
def _add_errors(
    predictions: Floats,
    cells: Codes,
    table: Floats,
    low: float,
    high: float,
    truth: Floats,
    squared: Floats,
    absolute: Floats,
) -> None:
    for row in range(len(truth)):
        cell, prediction, rating = cells[row], predictions[row], truth[row]
        for g in range(len(squared)):
            corrected = prediction + table[cell, g]
            corrected = low if corrected < low else high if corrected > high else corrected
            error = corrected - rating
            squared[g] += error * error
            absolute[g] += abs(error)


@kernel
def _add_drawn(by_user: Floats, draws: Codes, totals: Floats) -> None:
    for resample in range(len(draws)):
        for k in range(draws.shape[1]):
            user = draws[resample, k]
            for column in range(by_user.shape[1]):
                totals[resample, column] += by_user[user, column]
