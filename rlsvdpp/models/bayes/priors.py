"""The hierarchical prior on one side's vectors, with implicit feedback in its mean."""

import numpy as np

from rlsvdpp.models.bayes.layout import Side
from rlsvdpp.models.bayes.variates import normals
from rlsvdpp.models.bayes.vectors import LANE, RELAXATION, draw_vectors
from rlsvdpp.runtime.arrays import Array, Codes, Indices
from rlsvdpp.runtime.compiled import reordering_kernel
from rlsvdpp.runtime.simd import aligned_copy, aligned_zeros, load, spread, store

N_BIASES = 2
"""Column 0 is the user's bias and column 1 the item's. The other side's entry there is near 1."""
_BIAS_PRECISION = 10.0
_FACTOR_PRECISION = 25.0
_IMPLICIT_PRECISION = 30.0
_SCALE_SHAPE = 6.0
_PADDING_PRECISION = 1e12
"""Holds the columns that only fill the last lane at zero."""


@reordering_kernel
def draw_implicit(
    implicit: Array,
    implicit_precision: Array,
    deviations: Array,
    precision: Array,
    norms: Array,
    scales: Array,
    starts: Indices,
    owners: Codes,
    noise: Array,
    relaxation: float,
    work: Array,
) -> None:
    """Redraw each y_j in turn. It adds norms[n]·y_j to the prior mean of each of its owners n."""
    width = implicit.shape[1]
    omega, jitter = np.float32(relaxation), np.float32(np.sqrt(relaxation * (2 - relaxation)))
    for j in range(len(implicit)):
        first, last = np.uint64(starts[j]), np.uint64(starts[j + 1])
        mass = np.float32(0)
        for left in range(0, width, LANE):
            pull, mass = spread(np.float32(0)), np.float32(0)
            for row in range(first, last):
                n = np.uint32(owners[row])
                weight = norms[n] * scales[n]
                mass += weight * norms[n]
                pull = pull + load(deviations, n, left) * spread(weight)
            store(work, 0, left, pull)
        for k in range(width):
            variance = np.float32(1) / (implicit_precision[k] + precision[k] * mass)
            mean = (precision[k] * work[0, k] - implicit_precision[k] * implicit[j, k]) * variance
            work[0, k] = omega * mean + jitter * np.sqrt(variance) * noise[j, k]
            implicit[j, k] += work[0, k]
        for left in range(0, width, LANE):
            step = load(work, 0, left)
            for row in range(first, last):
                n = np.uint32(owners[row])
                store(deviations, n, left, load(deviations, n, left) - step * spread(norms[n]))


class Factors:
    """One side's vectors: v_n ~ N(mean + |N(n)|^-½ Σ_{j∈N(n)} y_j, diag(scale_n·precision)⁻¹).

    `deviations` holds each vector less its prior mean.
    """

    def __init__(
        self, side: Side, other: Side, n_factors: int, bias_column: int, rng: np.random.Generator
    ) -> None:
        self.side, self.other, self.rng = side, other, rng
        self.used = N_BIASES + n_factors
        self.implicit = aligned_zeros((len(other), self.used), np.float32)
        self.deviations = aligned_zeros((len(side), self.used), np.float32)
        self.vectors = aligned_copy(self.deviations)
        self.vectors[:, 1 - bias_column] = 1
        self.scales = np.ones(len(side), np.float32)
        self._norms = (np.diff(side.starts) ** -0.5).astype(np.float32)
        self._shift = np.zeros(self.vectors.shape[1], np.float32)
        self.precisions = np.full((2, len(self._shift)), _PADDING_PRECISION, np.float32)
        """Of the deviations, and of the y_j."""
        self.precisions[:, : self.used] = [[_FACTOR_PRECISION], [_IMPLICIT_PRECISION]]
        self.precisions[:, bias_column] = _BIAS_PRECISION
        self._prior_rates = 1 / self.precisions[:, : self.used]

    def draw_shard(
        self,
        shard: slice,
        features: Array,
        residuals: Array,
        weights: Array,
        relaxation: float,
        rng: np.random.Generator,
    ) -> None:
        vectors = self.vectors[shard]
        draw_vectors(
            vectors, self.deviations[shard], self.scales[shard, None] * self.precisions[0],
            self.side.starts_of(shard), self.side.partners, features, residuals, weights,
            normals(rng, vectors.shape), relaxation,
        )  # fmt: skip

    def draw_prior(self) -> None:
        rng, used, (precision, implicit_precision) = self.rng, self.used, self.precisions
        draw_implicit(
            self.implicit, implicit_precision, self.deviations, precision, self._norms,
            self.scales, self.other.starts, self.other.partners,
            normals(rng, self.implicit.shape), RELAXATION,
            aligned_zeros((1, used), np.float32),
        )  # fmt: skip
        self._draw_mean()
        squares = np.square(self.deviations)
        sums = [
            np.einsum("n,nk->k", self.scales, squares),
            np.einsum("nk,nk->k", self.implicit, self.implicit),
        ]
        for k, count in enumerate((len(self.side), len(self.other))):
            rates = self._prior_rates[k] + sums[k][:used] / 2
            self.precisions[k, :used] = rng.standard_gamma(1 + count / 2, used) / rates
        rates = _SCALE_SHAPE + np.einsum("nk,k->n", squares[:, :used], precision[:used]) / 2
        self.scales = rng.standard_gamma(_SCALE_SHAPE + used / 2, len(rates), np.float32) / rates

    def _draw_mean(self) -> None:
        """The mean is where the vectors started, plus a N(0, 1) shift."""
        precision = 1 + self.precisions[0] * self.scales.sum()
        pull = self.precisions[0] * np.einsum("n,nk->k", self.scales, self.deviations) - self._shift
        noise = self.rng.standard_normal(len(pull), np.float32)
        step = (pull + np.sqrt(precision) * noise) / precision
        self._shift += step
        self.deviations -= step
