"""The hierarchical prior on one side's vectors, with implicit feedback in its mean."""

import numpy as np

from rlsvdpp.models.bayes.layout import Side
from rlsvdpp.models.bayes.vectors import LANE
from rlsvdpp.runtime.arrays import Array, Codes, Indices
from rlsvdpp.runtime.compiled import reordering_kernel
from rlsvdpp.runtime.lanes import aligned_copy, aligned_zeros, load, spread, store

RELAXATION = 1.5
START_PRECISION = 60.0
START_IMPLICIT = 150.0
SHAPE = 1.0
TAIL = 10.0
BIAS_START = 10.0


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


def drawn_precision(squares: Array, count: int, guess: Array, rng: np.random.Generator) -> Array:
    return (rng.gamma(SHAPE + count / 2, size=len(squares)) / (SHAPE / guess + squares / 2)).astype(
        np.float32
    )


class Factors:
    """One side's vectors: v_n ~ N(mean + |N(n)|^-½ Σ_{j∈N(n)} y_j, diag(scale_n·precision)⁻¹)."""

    def __init__(
        self, side: Side, other: Side, width: int, bias: int, rng: np.random.Generator
    ) -> None:
        self.side, self.other, self.rng = side, other, rng
        self.mean = np.zeros(width, np.float32)
        self.mean[1 - bias] = 1
        self.precision = np.full(width, START_PRECISION, np.float32)
        self.precision[bias] = BIAS_START
        self.implicit_precision = np.full(width, START_IMPLICIT, np.float32)
        self.guess, self.implicit_guess = self.precision.copy(), self.implicit_precision.copy()
        self.scales = np.ones(len(side), np.float32)
        self.norms = (np.diff(side.starts) ** -0.5).astype(np.float32)
        self.implicit = aligned_zeros((len(other), width), np.float32)
        self.deviations = aligned_zeros((len(side), width), np.float32)
        self.vectors = aligned_copy(self.deviations + self.mean)

    def precisions(self, shard: slice) -> Array:
        return self.scales[shard, None] * self.precision

    def draw_prior(self) -> None:
        rng, width = self.rng, len(self.mean)
        draw_implicit(
            self.implicit, self.implicit_precision, self.deviations, self.precision, self.norms,
            self.scales, self.other.starts, self.other.partners,
            rng.standard_normal(self.implicit.shape, np.float32), RELAXATION,
            aligned_zeros((1, width), np.float32),
        )  # fmt: skip
        mass = self.scales.sum()
        shift = np.einsum("n,nk->k", self.scales, self.deviations) / (mass + 1)
        shift += rng.standard_normal(width, np.float32) / np.sqrt(self.precision * (mass + 1))
        self.mean += shift
        self.deviations -= shift
        squares = np.square(self.deviations)
        self.precision = drawn_precision(
            np.einsum("n,nk->k", self.scales, squares), len(squares), self.guess, rng
        )
        self.implicit_precision = drawn_precision(
            np.einsum("nk,nk->k", self.implicit, self.implicit), len(self.implicit),
            self.implicit_guess, rng,
        )  # fmt: skip
        self.scales = rng.standard_gamma(TAIL + width / 2, len(squares), np.float32) / (
            TAIL + np.einsum("nk,k->n", squares, self.precision) / 2
        )
