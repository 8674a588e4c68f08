"""Drawing each user's or item's whole vector at once, from its Gaussian conditional.

Arrays are float32, and vectors are whole lanes wide.
"""

import numpy as np

from rlsvdpp.runtime.arrays import Array, Codes, Indices
from rlsvdpp.runtime.compiled import reordering_kernel
from rlsvdpp.runtime.simd import LANE_BYTES, aligned_zeros, load, spread, store, total

LANE = LANE_BYTES // 4
RELAXATION = 1.6
"""Each draw overshoots its conditional mean, which makes the chain mix faster."""
_TILE = 8
_BATCH = 96
"""Rows gathered at a time: few enough to stay in the first-level cache."""


@reordering_kernel
def _add_products(gram: Array, top: int, rows: Array, count: int, sign: float) -> None:
    """gram[top:top + 8] += sign·XᵀX for X = rows[:count], from the diagonal's lane rightwards."""
    first = np.uint64(top)  # Unsigned indices need no check for wrapping round.
    for left in range(top - top % LANE, gram.shape[1], LANE):
        # Eight sums in registers keep both multiply-add units busy.
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = spread(np.float32(0))
        for row in range(count):
            lane = load(rows, row, left)
            s0 = s0 + lane * spread(rows[row, first])
            s1 = s1 + lane * spread(rows[row, first + np.uint64(1)])
            s2 = s2 + lane * spread(rows[row, first + np.uint64(2)])
            s3 = s3 + lane * spread(rows[row, first + np.uint64(3)])
            s4 = s4 + lane * spread(rows[row, first + np.uint64(4)])
            s5 = s5 + lane * spread(rows[row, first + np.uint64(5)])
            s6 = s6 + lane * spread(rows[row, first + np.uint64(6)])
            s7 = s7 + lane * spread(rows[row, first + np.uint64(7)])
        signs = spread(np.float32(sign))
        store(gram, top, left, load(gram, top, left) + signs * s0)
        store(gram, top + 1, left, load(gram, top + 1, left) + signs * s1)
        store(gram, top + 2, left, load(gram, top + 2, left) + signs * s2)
        store(gram, top + 3, left, load(gram, top + 3, left) + signs * s3)
        store(gram, top + 4, left, load(gram, top + 4, left) + signs * s4)
        store(gram, top + 5, left, load(gram, top + 5, left) + signs * s5)
        store(gram, top + 6, left, load(gram, top + 6, left) + signs * s6)
        store(gram, top + 7, left, load(gram, top + 7, left) + signs * s7)


@reordering_kernel
def _solve(system: Array, floor: Array, noise: Array, relaxation: float) -> None:
    """Rows :K hold A and row K holds b. Leaves R⁻¹(ω·R⁻ᵀb + √(ω(2 − ω))·noise) in row K + 1.

    RᵀR = A is the Cholesky factorisation, and ω the relaxation.
    """
    width = system.shape[1]
    b, x, scaled = width, width + 1, width + 2
    jitter = np.float32(np.sqrt(relaxation * (2 - relaxation)))
    for top in range(0, width, _TILE):
        _add_products(system, top, system, top, -1.0)
        for j in range(top, top + _TILE):
            # No exact pivot is below the prior's precision, but a rounded one can be.
            inverse = np.float32(1) / np.sqrt(max(system[j, j], floor[j]))
            forward = system[b, j] * inverse
            system[scaled, j] = np.float32(relaxation) * forward + jitter * noise[j]
            system[scaled + 1, j] = inverse
            for left in range(top - top % LANE, width, LANE):
                lane = load(system, j, left) * spread(inverse)
                store(system, j, left, lane)
                store(system, b, left, load(system, b, left) - lane * spread(forward))
                for i in range(j + 1, top + _TILE):
                    store(system, i, left, load(system, i, left) - lane * spread(system[j, i]))
    for j in range(width - 1, -1, -1):
        known = spread(np.float32(0))
        for left in range(j - j % LANE, width, LANE):
            known = known + load(system, j, left) * load(system, x, left)
        system[x, j] = (system[scaled, j] - total(known)) * system[scaled + 1, j]


@reordering_kernel
def _draw(
    vectors: Array,
    deviations: Array,
    precisions: Array,
    starts: Indices,
    partners: Codes,
    features: Array,
    residuals: Array,
    weights: Array,
    noise: Array,
    relaxation: float,
    system: Array,
    batch: Array,
) -> None:
    width = vectors.shape[1]
    b, x = width, width + 1
    zero = spread(np.float32(0))
    for owner in range(len(vectors)):
        for j in range(width + 2):
            for left in range(0, width, LANE):
                store(system, j, left, zero)
        for j in range(width):
            system[j, j] = precisions[owner, j]
            system[b, j] = -precisions[owner, j] * deviations[owner, j]
        for first in range(starts[owner], starts[owner + 1], _BATCH):
            count = min(_BATCH, starts[owner + 1] - first)
            for left in range(0, width, LANE):
                pull = zero
                for k in range(count):
                    at = np.uint64(first + k)
                    root = np.sqrt(weights[at])
                    lane = load(features, partners[at], left) * spread(root)
                    store(batch, k, left, lane)
                    pull = pull + lane * spread(root * residuals[at])
                store(system, b, left, load(system, b, left) + pull)
            for top in range(0, width, _TILE):
                _add_products(system, top, batch, count, 1.0)
        _solve(system, precisions[owner], noise[owner], relaxation)
        for left in range(0, width, LANE):
            step = load(system, x, left)
            store(vectors, owner, left, load(vectors, owner, left) + step)
            store(deviations, owner, left, load(deviations, owner, left) + step)
        for row in range(np.uint64(starts[owner]), np.uint64(starts[owner + 1])):
            change = zero
            for left in range(0, width, LANE):
                change = change + load(features, partners[row], left) * load(system, x, left)
            residuals[row] -= total(change)


def draw_vectors(
    vectors: Array,
    deviations: Array,
    precisions: Array,
    starts: Indices,
    partners: Codes,
    features: Array,
    residuals: Array,
    weights: Array,
    noise: Array,
    relaxation: float,
) -> None:
    """Redraw `vectors`, and keep `deviations` (from the prior means) and `residuals` in step.

    Vector n owns rows starts[n]:starts[n + 1]. With X = features[partners] on those rows,

        A = XᵀWX + diag(precisions),   b = XᵀW·residuals − precisions·deviations
        step ~ N(ω·A⁻¹b, ω(2 − ω)·A⁻¹)

    A relaxation ω of 1 is the plain Gibbs step. Any ω below 2 keeps the posterior (Adler 1981).
    """
    width = vectors.shape[1]
    system, batch = (aligned_zeros((rows, width), np.float32) for rows in (width + 4, _BATCH))
    _draw(
        vectors, deviations, precisions, starts, partners, features, residuals, weights, noise,
        relaxation, system, batch,
    )  # fmt: skip
