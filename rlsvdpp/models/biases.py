"""Biases alone: the reference that a factor model has to beat."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.contract import Context, Estimator, Params
from rlsvdpp.models.factors import FactorModel
from rlsvdpp.runtime.arrays import Array, Codes, Floats
from rlsvdpp.runtime.compiled import kernel

Shrinkage = Annotated[float, Meta(ge=0, le=1e9)]


class Biases(Estimator):
    """With its defaults, this is Surprise's BaselineOnly."""

    n_epochs: Annotated[int, Meta(ge=0, le=1000)] = 10
    reg_u: Shrinkage = 15
    reg_i: Shrinkage = 10

    label: ClassVar[str] = "Biases"
    refits: ClassVar[int] = 5
    space: ClassVar[Params] = {
        name: {"low": 0.1, "high": 100, "log": True} for name in ("reg_u", "reg_i")
    }

    def fit(self, train: Ratings, context: Context) -> FactorModel:
        return fit_biases(train, self)

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> FactorModel:
        return FactorModel.restore(arrays, train)


def fit_biases(train: Ratings, settings: Biases | None = None) -> FactorModel:
    """μ + b_u + b_i by alternating least squares."""
    settings = settings or Biases()
    mean = float(train.values.mean())
    user_weight = np.diff(train.starts) + settings.reg_u
    item_weight = np.bincount(train.items) + settings.reg_i
    user_bias, item_bias = np.zeros(train.n_users), np.zeros(train.n_items)
    for _ in range(settings.n_epochs):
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
