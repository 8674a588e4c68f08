"""Biases alone: the reference that a factor model has to beat."""

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.factors import FactorModel
from rlsvdpp.runtime.arrays import Codes, Floats
from rlsvdpp.runtime.compiled import kernel

# The defaults of Surprise's BaselineOnly, which this reproduces.
_EPOCHS, _USER_SHRINKAGE, _ITEM_SHRINKAGE = 10, 15, 10


def fit_biases(train: Ratings) -> FactorModel:
    """μ + b_u + b_i by alternating least squares."""
    mean = float(train.values.mean())
    user_weight = np.diff(train.starts) + _USER_SHRINKAGE
    item_weight = np.bincount(train.items) + _ITEM_SHRINKAGE
    user_bias = np.zeros(train.n_users)
    for _ in range(_EPOCHS):
        item_bias = np.zeros(train.n_items)
        _add_residuals(train.items, train.users, train.values, mean + user_bias, item_bias)
        item_bias /= item_weight
        user_bias = np.zeros(train.n_users)
        _add_residuals(train.users, train.items, train.values, mean + item_bias, user_bias)
        user_bias /= user_weight
    no_factors = np.zeros((train.n_users, 0)), np.zeros((train.n_items, 0))
    return FactorModel(mean, True, user_bias, item_bias, *no_factors)


@kernel
def _add_residuals(
    own: Codes, other: Codes, values: Floats, expected: Floats, sums: Floats
) -> None:
    for row in range(len(values)):
        sums[own[row]] += values[row] - expected[other[row]]
