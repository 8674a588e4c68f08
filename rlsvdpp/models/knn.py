"""`estimate` for Surprise's fitted k-NN algorithms, compiled.

With x the side that is compared (user or item), y the other, and n the k most similar that rated y:

    r̂ = centre(x, y) + scale(x) · Σ sim(x, n)·(r_ny − centre(n, y)) / scale(n) / Σ sim(x, n)
"""

from itertools import chain
from typing import Any

import numpy as np

from rlsvdpp.models.algorithms import surprise
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel

KNN_TYPES = (surprise.KNNBasic, surprise.KNNWithMeans, surprise.KNNWithZScore, surprise.KNNBaseline)
"""Exactly these, since a subclass may estimate in its own way."""


class KnnEstimates:
    """Unclipped, for inner ids with -1 for unknown. An impossible prediction is the mean."""

    def __init__(self, algorithm: Any) -> None:
        self.algorithm, self.mean = algorithm, float(algorithm.trainset.global_mean)
        raters = [algorithm.yr.get(y, ()) for y in range(algorithm.n_y)]
        rows = np.fromiter(chain.from_iterable(raters), [("x", "u4"), ("value", "f8")])
        self.starts, self.raters = np.cumsum([0, *map(len, raters)]), rows["x"].copy()
        self.scales = getattr(algorithm, "sigmas", np.ones(algorithm.n_x))
        ys = np.repeat(np.arange(algorithm.n_y), np.diff(self.starts))
        self.deviations = (rows["value"] - self._centre(self.raters, ys)) / self.scales[self.raters]

    def __call__(self, users: Codes, items: Codes) -> Floats:
        algorithm = self.algorithm
        xs, ys = algorithm.switch(users, items)
        if xs.max(initial=-1) >= algorithm.n_x or ys.max(initial=-1) >= algorithm.n_y:
            raise IndexError("An inner id is out of range.")
        known = (xs >= 0) & (ys >= 0)
        k = int(np.clip(algorithm.k, 0, np.diff(self.starts).max()))
        neighbours = (algorithm.sim, self.starts, self.raters, self.deviations)
        offsets = np.full(len(xs), np.nan)
        offsets[known] = _weighted_means(xs[known], ys[known], *neighbours, k, algorithm.min_k)
        if type(algorithm) is surprise.KNNBasic:
            return np.nan_to_num(offsets, nan=self.mean)
        estimates = self._centre(xs, ys) + np.nan_to_num(offsets) * self.scales[xs]
        return np.where(known | (type(algorithm) is surprise.KNNBaseline), estimates, self.mean)

    def _centre(self, xs: Array, ys: Array) -> Floats:
        algorithm = self.algorithm
        if type(algorithm) is surprise.KNNBaseline:
            return self.mean + algorithm.bx[xs] * (xs >= 0) + algorithm.by[ys] * (ys >= 0)
        return getattr(algorithm, "means", np.zeros(algorithm.n_x))[xs]


@kernel
def _weighted_means(
    xs: Codes,
    ys: Codes,
    sim: Floats,
    starts: Indices,
    raters: Array,
    deviations: Floats,
    k: int,
    min_k: int,
) -> Floats:
    """NaN with too few positive similarities. Ties go to the earlier rater, as in nlargest."""
    means, top = np.full(len(xs), np.nan), np.full(k + 1, np.inf)
    for row in range(len(xs)):
        similar, first, stop = sim[xs[row]], starts[ys[row]], starts[ys[row] + 1]
        others, values = raters[first:stop], deviations[first:stop]
        top[:k] = 0.0  # The k largest, in rising order.
        if len(others) > k:
            for other in others:
                s = similar[other]
                if s > top[0]:
                    for j in range(k):  # An insertion with no branch.
                        top[j] = min(top[j + 1], max(top[j], s))
        least, ties, count, weight, weighted = top[0], 0, 0, 0.0, 0.0
        for j in range(k if least > 0 else 0):
            ties += top[j] == least
        for t in range(len(others)):
            s = similar[others[t]]
            if s > least or (s == least and ties > 0):
                ties -= s == least
                count, weight, weighted = count + 1, weight + s, weighted + s * values[t]
        if count >= max(min_k, 1):
            means[row] = weighted / weight
    return means
