"""Random effects that rows share: of the day, the item's season and the user's experience."""

import numpy as np

from rlsvdpp.models.bayes.drift import Surroundings
from rlsvdpp.models.bayes.layout import subtract
from rlsvdpp.models.bayes.variates import normals
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import reordering_kernel

GROUPINGS = ("day", "season", "experience")
_DAY = 86_400
_SEASON = 90 * _DAY
_PRIOR_SIZE = 0.07


def group_keys(items: Codes, times: Floats, around: Surroundings) -> list[Indices]:
    """Each row's key in each of GROUPINGS. Items broadcast against the rest.

    Experience is the number of binary digits in the count of the user's earlier ratings.
    """
    day, season = (np.floor(times / span).clip(-(2**30), 2**30) for span in (_DAY, _SEASON))
    return [
        day.astype(np.int64),
        (items.astype(np.int64) << 32) + season.astype(np.int64),
        np.frexp(around.n_earlier)[1].astype(np.int64).reshape(times.shape),
    ]


def effect_at(keys: Indices, effects: Array, asked: Indices) -> Array:
    """The effect of each asked key, which is 0 for a group without training rows."""
    places = np.searchsorted(keys, asked).clip(max=len(keys) - 1)
    return np.where(keys[places] == asked, effects[places], 0)


@reordering_kernel
def _sum_groups(groups: Codes, residuals: Array, weights: Array, sums: Array) -> None:
    # Runs of one group are summed in registers, where adding to memory would stall.
    group, mass, pull = groups[0], 0.0, 0.0
    for row in range(len(groups)):
        if groups[row] != group:
            sums[np.uint32(group), 0] += mass
            sums[np.uint32(group), 1] += pull
            group, mass, pull = groups[row], 0.0, 0.0
        mass += weights[row]
        pull += weights[row] * residuals[row]
    sums[group, 0] += mass
    sums[group, 1] += pull


class GroupEffects:
    """effect = size·N(0, 1) for each distinct key. The size is drawn as a slope, like a chain's."""

    def __init__(self, keys: Indices) -> None:
        self.keys, groups = np.unique(keys, return_inverse=True)
        self._groups = groups.astype(np.int32)
        self.effects = np.zeros(len(self.keys), np.float32)
        self._size = _PRIOR_SIZE

    def draw(self, residuals: Array, weights: Array, rng: np.random.Generator) -> None:
        sums = np.zeros((len(self.keys), 2), np.float32)
        _sum_groups(self._groups, residuals, weights, sums)
        mass, pull = sums[:, 0], sums[:, 1] + sums[:, 0] * self.effects
        variance = 1 / (1 + mass * self._size**2)
        units = self._size * pull * variance
        units += np.sqrt(variance) * normals(rng, units.shape)
        precision = float((mass * units**2).sum()) + _PRIOR_SIZE**-2
        self._size = rng.normal(float((pull * units).sum()) / precision, precision**-0.5)
        subtract(self._size * units - self.effects, self._groups, residuals)
        self.effects = self._size * units
