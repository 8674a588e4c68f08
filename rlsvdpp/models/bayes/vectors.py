"""Drawing each user's or item's vector an entry at a time, from Gaussian conditionals.

Arrays are float32, and vectors are whole lanes wide.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlsvdpp.runtime.arrays import Array, Codes, Indices
from rlsvdpp.runtime.compiled import reordering_kernel
from rlsvdpp.runtime.simd import LANE_BYTES, aligned_zeros, load, spread, store, total

LANE = LANE_BYTES // 4
RELAXATION = 1.75
"""Each draw overshoots its conditional mean, which makes the chain mix faster."""
_TILE = 8


@intrinsic
def _transpose(typing: Any, source: Any, top: Any, left: Any, target: Any, column: Any) -> Any:
    """target[left:, column:] = source[top:, left:].T for one tile, by shuffles in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def at(which: int, first: Any, row: int, column: Any) -> Any:
            kind, index = signature.args[which], [builder.add(first, first.type(row)), column]
            array = context.make_array(kind)(context, builder, args[which])
            address = cgutils.get_item_pointer(context, builder, kind, array, index)
            return builder.bitcast(address, ir.VectorType(ir.FloatType(), _TILE).as_pointer())

        rows = [builder.load(at(0, args[1], k, args[2]), align=4) for k in range(_TILE)]
        for bit in (1, 2, 4):  # Swap this bit of each entry's row with that of its column.
            picks = [
                [j & ~bit | k & bit | _TILE * bool(j & bit) for j in range(_TILE)]
                for k in range(_TILE)
            ]
            masks = [ir.VectorType(cgutils.int32_t, _TILE)(row) for row in picks]
            rows = [
                builder.shuffle_vector(rows[k & ~bit], rows[k | bit], masks[k])
                for k in range(_TILE)
            ]
        for k, row in enumerate(rows):
            builder.store(row, at(3, args[2], k, args[4]), align=4)

    return types.void(source, types.intp, types.intp, target, types.intp), emit


@reordering_kernel
def _draw(
    vectors: Array, deviations: Array, precisions: Array, starts: Indices, partners: Codes,
    features: Array, residuals: Array, weights: Array, noise: Array, relaxation: float,
    columns: Array, batch: Array, work: Array,
) -> None:  # fmt: skip
    """`columns` holds one owner's (√W·X)ᵀ, then √W·residuals, then √W, padded with zeros."""
    width, zero = vectors.shape[1], spread(np.float32(0))
    errors, roots, gains, steps = columns[width], columns[width + 1], work[0], work[1]
    omega, jitter = np.float32(relaxation), np.float32(np.sqrt(relaxation * (2 - relaxation)))
    for owner in range(len(vectors)):
        # Unsigned indices need no check for wrapping round.
        start, count = np.uint64(starts[owner]), starts[owner + 1] - starts[owner]
        store(columns, width, (count - 1) & -LANE, zero)
        store(columns, width + 1, (count - 1) & -LANE, zero)
        for row in range(np.uint64(count)):
            roots[row] = np.sqrt(weights[start + row])
            errors[row] = roots[row] * residuals[start + row]
        for left in range(0, width, LANE):
            squares = load(precisions, owner, left)
            for first in range(0, count, LANE):
                for k in range(LANE):
                    partner = partners[start + np.uint64(min(first + k, count - 1))]
                    lane = load(features, partner, left) * spread(roots[np.uint64(first + k)])
                    squares = squares + lane * lane
                    store(batch, k, left, lane)
                for k in range(0, LANE, _TILE):
                    _transpose(batch, k, left, columns, first + k)
                    _transpose(batch, k, left + _TILE, columns, first + k)
            store(work, 0, left, squares)
        for k in range(width):
            variance = np.float32(1) / gains[k]
            gains[k] = omega * variance
            prior_pull = precisions[owner, k] * deviations[owner, k]
            steps[k] = jitter * np.sqrt(variance) * noise[owner, k] - gains[k] * prior_pull
        step = zero
        for k in range(width):  # One pass applies the last entry's step, and finds this one's pull.
            pull = zero
            for first in range(0, count, LANE):
                lane = load(columns, width, first) - step * load(columns, max(k - 1, 0), first)
                store(columns, width, first, lane)
                pull = pull + lane * load(columns, k, first)
            steps[k] += gains[k] * total(pull)
            step = spread(steps[k])
        last, column = steps[width - 1], columns[width - 1]
        for row in range(np.uint64(count)):
            residuals[start + row] = (errors[row] - last * column[row]) / roots[row]
        for left in range(0, width, LANE):
            step = load(work, 1, left)
            store(vectors, owner, left, load(vectors, owner, left) + step)
            store(deviations, owner, left, load(deviations, owner, left) + step)


def draw_vectors(
    vectors: Array, deviations: Array, precisions: Array, starts: Indices, partners: Codes,
    features: Array, residuals: Array, weights: Array, noise: Array, relaxation: float,
) -> None:  # fmt: skip
    """Redraw `vectors`, and keep `deviations` (from the prior means) and `residuals` in step.

    Vector n owns rows starts[n]:starts[n + 1]. With x = features[partners, k] on those rows,

        a = xᵀWx + precisions[k],   b = xᵀW·residuals − precisions[k]·deviations[k]
        step_k ~ N(ω·b/a, ω(2 − ω)/a)

    A relaxation ω of 1 is the plain Gibbs step. Any ω below 2 keeps the posterior (Adler 1981).
    """
    width = vectors.shape[1]
    lanes = -(-np.diff(starts).max() // LANE) | 1  # An odd stride spreads rows over the cache.
    shapes = (width + 2, lanes * LANE), (LANE, width), (2, width)
    columns, batch, work = (aligned_zeros(shape, np.float32) for shape in shapes)
    _draw(
        vectors, deviations, precisions, starts, partners, features, residuals, weights, noise,
        relaxation, columns, batch, work,
    )  # fmt: skip
