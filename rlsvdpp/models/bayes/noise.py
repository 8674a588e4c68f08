"""The noise: a row's precision is τ·w_user·w_item."""

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Array, Codes
from rlsvdpp.runtime.compiled import reordering_kernel

START_PRECISION = 1.6
SHAPES = (5.0, 20.0)
_MAX_PRECISION = 1e3
"""Noiseless ratings would otherwise drive τ past what float32 can solve."""


@reordering_kernel
def _sum_squares(owners: Codes, partners: Codes, scales: Array, errors: Array, sums: Array) -> None:
    for row in range(len(errors)):
        sums[np.uint32(owners[row])] += scales[np.uint32(partners[row])] * errors[row] * errors[row]


@reordering_kernel
def _multiply(users: Codes, items: Codes, of_user: Array, of_item: Array, weights: Array) -> None:
    for row in range(len(weights)):
        weights[row] = of_user[np.uint32(users[row])] * of_item[np.uint32(items[row])]


class Noise:
    def __init__(self, train: Ratings) -> None:
        self.codes = (train.users, train.items)
        self.counts = [np.bincount(codes) for codes in self.codes]
        self.scales = [np.ones(len(counts)) for counts in self.counts]
        self.shapes = list(SHAPES)
        self.precision = START_PRECISION
        self.weights = np.full(len(train), self.precision, np.float32)

    def draw(self, residuals: Array, rng: np.random.Generator) -> None:
        for side in (0, 1):
            squares = np.zeros(len(self.counts[side]))
            _sum_squares(
                self.codes[side], self.codes[1 - side], self.scales[1 - side], residuals, squares
            )
            shape = self.shapes[side]
            self.scales[side] = rng.standard_gamma(shape + self.counts[side] / 2) / (
                shape + self.precision * squares / 2
            )
        rate = 1 + (squares * self.scales[1]).sum() / 2
        self.precision = min(rng.standard_gamma(1 + len(residuals) / 2) / rate, _MAX_PRECISION)
        _multiply(*self.codes, self.precision * self.scales[0], self.scales[1], self.weights)
