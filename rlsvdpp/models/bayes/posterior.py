"""Predictions of the sampled model, from the averages of its draws."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rlsvdpp.datasets.ratings import Pairs
from rlsvdpp.models.bayes.drift import Moments, user_bias_at
from rlsvdpp.models.bayes.groups import GROUPINGS, effect_at, group_keys
from rlsvdpp.models.bayes.priors import N_BIASES
from rlsvdpp.models.bayes.response import rating_moments, rating_slopes
from rlsvdpp.models.bayes.vectors import LANE
from rlsvdpp.runtime.arrays import Array, Codes, Floats
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.simd import load, spread, total


def section(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """The arrays whose names start with `prefix`, without it."""
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


@kernel
def _dot_rows(left: Array, right: Array, users: Codes, items: Codes, out: Array) -> None:
    for row in range(len(out)):
        user, item = users[row] % len(left), items[row] % len(right)
        sums = spread(np.float32(0))
        for column in range(0, left.shape[1], LANE):
            sums = sums + load(left, user, column) * load(right, item, column)
        out[row] = total(sums)


def _products(left: Array, right: Array, pairs: Pairs) -> Array:
    left, right = left.reshape(len(left), -1), right.reshape(len(right), -1)
    if pairs.users.ndim == 2:
        return left[pairs.users[:, 0]] @ right[:-1].T
    out = np.empty(len(pairs.users), np.float32)
    _dot_rows(left, right, pairs.users, pairs.items, out)
    return out


class _Latent(NamedTuple):
    mean: Array
    variance: Array
    """Of the mean."""
    spread: Array
    """The standard deviation of the latent score, noise included."""


class Posterior:
    """Arrays over users or items end with a row for the unknown id.

    The stored `moods` are the time-varying user biases, with shape (chains, moments).
    Pairs are either parallel arrays, or a `grid` of some users against all items.
    """

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = dict(arrays)
        self.centre, self.unit = map(float, arrays["scale"].tolist())
        self.n_users, self.n_items = len(arrays["user_noise"]) - 1, len(arrays["item_noise"]) - 1

    def grid(self, users: Codes, times: Floats | None) -> Pairs:
        items = np.arange(self.n_items, dtype=np.int32)
        return Pairs(users[:, None], items, None if times is None else times[:, None])

    def standardised(self, ratings: Floats) -> Floats:
        return (ratings - self.centre) / (self.unit or 1)

    @cached_property
    def item_factors(self) -> Array:
        factors = self.arrays["item_factors"][:, :, N_BIASES:]
        return (factors[:-1] - factors[-1]).reshape(self.n_items, -1)

    def rating(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each rating."""
        latent = self._latent(pairs)
        if "cuts" not in self.arrays:
            unit = np.float64(self.unit)
            return self.centre + unit * latent.mean, unit * latent.spread
        mean, std = np.empty((2, *latent.mean.shape))
        rating_moments(*self._probit_inputs(pairs, latent), mean.ravel(), std.ravel())
        return mean, std

    def uncertainty(self, pairs: Pairs) -> Floats:
        """The standard deviation of the mean rating, to first order."""
        latent = self._latent(pairs)
        slopes = np.full(latent.mean.shape, self.unit)
        if "cuts" in self.arrays:
            rating_slopes(*self._probit_inputs(pairs, latent), slopes.ravel())
        return slopes * np.sqrt(latent.variance)

    def _probit_inputs(
        self, pairs: Pairs, latent: _Latent
    ) -> tuple[Array, Array, Codes, Array, Floats]:
        users = np.broadcast_to(pairs.users, latent.mean.shape).flatten()
        cuts, levels = self.arrays["cuts"], self.arrays["levels"]
        return latent.mean.ravel(), latent.spread.ravel(), users, cuts, levels

    @cached_property
    def _variance_factors(self) -> tuple[Array, Array]:
        """Var(U·V) = Σ_k var U_k·E[V_k²] + E[U_k]²·var V_k, as one dot product."""
        arrays = self.arrays
        user_squares, item_squares = (
            np.square(arrays[name]).mean(axis=1) for name in ("user_factors", "item_factors")
        )
        return (
            np.hstack([arrays["user_variances"], user_squares]),
            np.hstack([item_squares + arrays["item_variances"], arrays["item_variances"]]),
        )

    @cached_property
    def _mean_user_biases(self) -> Array:
        """Each user's time-varying bias on average, which stands in where a query has no time."""
        starts = self.arrays["moments_starts"]
        sums = np.add.reduceat(self.arrays["moods"].sum(axis=0), starts[:-1])
        return np.append(sums / np.diff(starts), 0)

    def _latent(self, pairs: Pairs) -> _Latent:
        arrays, users, times = self.arrays, pairs.users, pairs.times
        mean = _products(arrays["user_factors"], arrays["item_factors"], pairs)
        mean /= arrays["user_factors"].shape[1]
        variance = _products(*self._variance_factors, pairs)
        if "moods" in arrays and times is None:
            mean += self._mean_user_biases[users]
            variance += np.square(arrays["mood_sizes"]).sum()
        elif "moods" in arrays and times is not None:
            around = Moments(**section(arrays, "moments_")).around(users.ravel(), times.ravel())
            bias, bias_variance = user_bias_at(around, arrays["moods"], arrays["mood_sizes"])
            mean += bias.reshape(users.shape)
            variance += bias_variance.reshape(users.shape)
            for name, keys in zip(GROUPINGS, group_keys(pairs.items, times, around), strict=True):
                mean += effect_at(arrays[f"{name}_keys"], arrays[f"{name}_effects"], keys)
        noise = arrays["user_noise"][users] * arrays["item_noise"][pairs.items]
        return _Latent(mean, variance, np.sqrt(variance + noise))
