"""The noise: a row's precision is τ·w_user·w_item, with w ~ Gamma(a, a) on each side."""

import numpy as np

from rlsvdpp.models.bayes.layout import Side
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import reordering_kernel

_START_PRECISION = 1.6
SHAPES = (10.0, 20.0)
"""The a of users and of items."""
_MAX_PRECISION = 1e3
"""Noiseless ratings would otherwise drive τ past what float32 can solve."""


@reordering_kernel
def _sum_by_user(starts: Indices, items: Codes, of_item: Array, errors: Array, sums: Array) -> None:
    for user in range(len(sums)):
        squares = 0.0
        for row in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
            squares += of_item[np.uint32(items[row])] * errors[row] * errors[row]
        sums[user] = squares


@reordering_kernel
def _sum_by_item(starts: Indices, items: Codes, of_user: Array, errors: Array, sums: Array) -> None:
    for user in range(len(of_user)):
        for row in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
            sums[np.uint32(items[row])] += of_user[user] * errors[row] * errors[row]


@reordering_kernel
def _multiply(starts: Indices, partners: Codes, own: Array, other: Array, weights: Array) -> None:
    for owner in range(len(own)):
        for row in range(np.uint64(starts[owner]), np.uint64(starts[owner + 1])):
            weights[row] = own[owner] * other[np.uint32(partners[row])]


class Noise:
    def __init__(self, by_user: Side, by_item: Side) -> None:
        self._sides = (by_user, by_item)
        self.scales = [np.ones(len(side)) for side in self._sides]
        self.precision = _START_PRECISION

    def fill_weights(self, which: int, shard: slice, weights: Array) -> None:
        """Each row's precision, for a shard of users (`which` is 0) or of items (1)."""
        side, own = self._sides[which], self.precision * self.scales[which][shard]
        _multiply(side.starts_of(shard), side.partners, own, self.scales[1 - which], weights)

    def draw(self, residuals: Array, rng: np.random.Generator) -> None:
        rows = self._sides[0]
        for which, add_squares in enumerate((_sum_by_user, _sum_by_item)):
            squares = np.zeros(len(self._sides[which]))
            add_squares(rows.starts, rows.partners, self.scales[1 - which], residuals, squares)
            self.scales[which] = self._drawn_scales(which, squares, rng)
        rate = 1 + (squares * self.scales[1]).sum() / 2
        self.precision = min(rng.standard_gamma(1 + len(residuals) / 2) / rate, _MAX_PRECISION)

    def _drawn_scales(self, which: int, squares: Floats, rng: np.random.Generator) -> Floats:
        counts, shape = np.diff(self._sides[which].starts), SHAPES[which]
        return rng.standard_gamma(shape + counts / 2) / (shape + self.precision * squares / 2)
