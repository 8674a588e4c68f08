"""The fitted model: posterior summaries, and predictions from them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from rlsvdpp.datasets.ratings import Pairs
from rlsvdpp.models.bayes.calendar import calendar_keys, effect_at
from rlsvdpp.models.bayes.drift import Moments, mood_at
from rlsvdpp.models.bayes.response import rating_moments
from rlsvdpp.models.bayes.vectors import LANE
from rlsvdpp.runtime.arrays import Array, Codes, Floats
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.lanes import load, spread, total


@kernel
def _dot_rows(left: Array, right: Array, users: Codes, items: Codes, out: Array) -> None:
    for row in range(len(out)):
        user, item = users[row] % len(left), items[row] % len(right)
        sums = spread(np.float32(0))
        for column in range(0, left.shape[1], LANE):
            sums = sums + load(left, user, column) * load(right, item, column)
        out[row] = total(sums)


def _products(left: Array, right: Array, users: Codes, items: Codes) -> Array:
    """left[user]·right[item] for pairs, or for a column of users against all known items."""
    if users.ndim == 2:
        return left[users[:, 0]] @ right[:-1].T
    out = np.empty(len(users), np.float32)
    _dot_rows(left, right, users, items, out)
    return out


class BayesModel:
    """Each array over users or items has one more row, the last, for an unknown id."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = dict(arrays)

    def to_arrays(self) -> dict[str, Array]:
        return dict(self._arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays)

    @property
    def mean(self) -> float:
        return float(self._arrays["scale"][0])

    @cached_property
    def user_bias(self) -> Floats:
        users = np.arange(len(self._arrays["user_noise"]) - 1, dtype=np.int32)
        return self.score(Pairs(users, np.full_like(users, -1), None)) - self.mean

    @cached_property
    def item_factors(self) -> Array:
        factors = self._arrays["item_factors"][:-1, :, 2:]
        return (factors - factors.mean(axis=0)).reshape(len(factors), -1)

    def score(self, pairs: Pairs) -> Floats:
        return self._predict(pairs.users, pairs.items, pairs.times)[0]

    def predictive_std(self, pairs: Pairs) -> Floats:
        return np.sqrt(self._predict(pairs.users, pairs.items, pairs.times)[1])

    def score_all_items(self, users: Codes, times: Floats | None) -> Floats:
        return self._predict(*self._grid(users, times))[0]

    def uncertainty_all_items(self, users: Codes, times: Floats | None) -> Floats:
        return self._predict(*self._grid(users, times), outputs=3)[2]

    def _grid(self, users: Codes, times: Floats | None) -> tuple[Codes, Codes, Floats | None]:
        items = np.arange(len(self._arrays["item_noise"]) - 1, dtype=np.int32)
        return users[:, None], items, None if times is None else times[:, None]

    @cached_property
    def _variance_factors(self) -> tuple[Array, Array]:
        """Var(U·V) = Σ_k var U_k·E[V_k²] + E[U_k]²·var V_k, as one dot product."""
        arrays = self._arrays
        user_squares, item_squares = (
            np.square(arrays[name]).mean(axis=1) for name in ("user_factors", "item_factors")
        )
        return (
            np.hstack([arrays["user_variances"], user_squares]),
            np.hstack([item_squares + arrays["item_variances"], arrays["item_variances"]]),
        )

    def _latent(self, users: Codes, items: Codes, times: Floats | None) -> tuple[Array, Array]:
        arrays = self._arrays
        left, right = arrays["user_factors"], arrays["item_factors"]
        mean = _products(left.reshape(len(left), -1), right.reshape(len(right), -1), users, items)
        mean /= left.shape[1]
        variance = _products(*self._variance_factors, users, items)
        if "moods" not in arrays:
            return mean, variance
        if times is None:
            return mean, variance + np.square(arrays["mood_sizes"]).sum()
        moments = Moments(*(arrays[f"moment_{name}"] for name in ("starts", "times", "row_starts")))
        mood, mood_variance = mood_at(
            moments, arrays["moods"], arrays["mood_sizes"], users.ravel(), times.ravel()
        )
        mean += mood.reshape(users.shape)
        for name, keys in zip(("day", "season"), calendar_keys(items, times), strict=True):
            mean += effect_at(arrays[f"{name}_keys"], arrays[f"{name}_effects"], keys)
        return mean, variance + mood_variance.reshape(users.shape)

    def _predict(
        self, users: Codes, items: Codes, times: Floats | None, outputs: int = 2
    ) -> Floats:
        """The rating's mean, its variance, and the standard deviation of its mean."""
        arrays = self._arrays
        mean, variance = self._latent(users, items, times)
        with_noise = variance + arrays["user_noise"][users] * arrays["item_noise"][items]
        if "cuts" not in arrays:
            centre, unit = arrays["scale"]
            return np.stack([centre + unit * mean, unit**2 * with_noise, unit * np.sqrt(variance)])
        out = np.empty((outputs, mean.size))
        rating_moments(
            mean.ravel(), np.sqrt(with_noise).ravel(), np.broadcast_to(users, mean.shape).flatten(),
            arrays["cuts"], arrays["levels"], out,
        )  # fmt: skip
        out[2:] *= np.sqrt(variance).ravel()
        return out.reshape(outputs, *mean.shape)
