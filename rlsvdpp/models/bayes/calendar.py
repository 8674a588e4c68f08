"""Random effects of the calendar: one for each day, and one for each item in each season."""

import numpy as np

from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import reordering_kernel

DAY = 86_400
SEASON = 90 * DAY
START_SIZE = 0.07


def calendar_keys(items: Codes, times: Floats) -> tuple[Indices, Indices]:
    """The keys of the day and of the item's season. Items and times broadcast."""
    day, season = (np.floor(times / span).clip(-(2**30), 2**30) for span in (DAY, SEASON))
    return day.astype(np.int64), (items.astype(np.int64) << 32) + season.astype(np.int64)


def effect_at(keys: Indices, effects: Array, asked: Indices) -> Array:
    places = np.searchsorted(keys, asked).clip(max=len(keys) - 1)
    return np.where(keys[places] == asked, effects[places], 0)


@reordering_kernel
def _sum_groups(groups: Codes, residuals: Array, weights: Array, sums: Array) -> None:
    for row in range(len(groups)):
        group = np.uint32(groups[row])
        sums[group, 0] += weights[row]
        sums[group, 1] += weights[row] * residuals[row]


class GroupEffects:
    """effect ~ N(0, size²) for each distinct key."""

    def __init__(self, keys: Indices) -> None:
        self.keys, groups = np.unique(keys, return_inverse=True)
        self.groups = groups.astype(np.int32)
        self.effects = np.zeros(len(self.keys), np.float32)
        self.size = START_SIZE

    def draw(self, residuals: Array, weights: Array, rng: np.random.Generator) -> None:
        sums = np.zeros((len(self.keys), 2), np.float32)
        _sum_groups(self.groups, residuals, weights, sums)
        mass, pull = sums[:, 0], sums[:, 1] + sums[:, 0] * self.effects
        variance = 1 / (1 + mass * self.size**2)
        units = self.size * pull * variance
        units += np.sqrt(variance) * rng.standard_normal(len(units), np.float32)
        precision = float((mass * units**2).sum()) + START_SIZE**-2
        self.size = rng.normal(float((pull * units).sum()) / precision, precision**-0.5)
        residuals -= (self.size * units - self.effects).take(self.groups)
        self.effects = self.size * units
