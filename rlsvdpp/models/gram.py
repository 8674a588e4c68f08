"""P = (XᵀX + l2·I)⁻¹ in float32, where X has a row of ones for each user."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.errors import DivergedError
from rlsvdpp.runtime.simd import aligned_zeros, load, spread, store, total

_COLUMNS = 16
"""One SIMD lane of float32."""
_BLOCK = 512
_TOLERANCE = 1e-6
_STEP_COST = 16
"""Of a step of conjugate gradients, for each one in X, against Cholesky's for each entry of P."""


def gram_inverse(
    ones: sparse.csr_array, l2: float, pool: Executor, on_step: Callable[[int, int], None]
) -> Array:
    """By conjugate gradients where X is so sparse that they finish first, and else by Cholesky."""
    n_items = ones.shape[1]
    matrix = np.zeros((n_items, n_items), np.float32)
    rows = ones.indptr.astype(np.int64), ones.indices.astype(np.uint32)
    max_steps = n_items**2 // (_STEP_COST * (ones.nnz + 8 * n_items))

    def solve(first: int) -> bool:
        solution, residual, *scratch = aligned_zeros((4, n_items, _COLUMNS), np.float32)
        np.fill_diagonal(residual[first : first + _COLUMNS], 1)
        solved = _conjugate_gradients(
            *rows, np.float32(l2), max_steps, solution, residual, *scratch
        )
        matrix[first : first + _COLUMNS] = solution.T[: n_items - first]
        on_step(first, n_items)
        return solved

    if max_steps > 1 and solve(0) and all([*pool.map(solve, range(_COLUMNS, n_items, _COLUMNS))]):
        return matrix
    raters = ones.tocsc()

    def count(first: int) -> None:
        starts = raters.indptr[first : first + _BLOCK + 1]
        count_pairs(starts, raters.indices, *rows, matrix[first : first + _BLOCK])
        on_step(first, 2 * n_items)

    list(pool.map(count, range(0, n_items, _BLOCK)))
    return ridge_inverse(matrix, l2)


def ridge_inverse(gram: Array, l2: float) -> Array:
    """(gram + l2·I)⁻¹ by Cholesky, in the memory of the symmetric float32 `gram`."""
    gram[np.diag_indices_from(gram)] += l2
    factor, failed = lapack.spotrf(gram.T, overwrite_a=True, clean=False)
    if failed:
        raise DivergedError(f"An l2 of {l2:g} is too small for these ratings. Raise it.")
    inverse = lapack.spotri(factor, overwrite_c=True)[0].T
    _mirror(inverse)
    return inverse


@kernel
def count_pairs(firsts: Array, raters: Array, starts: Array, items: Array, gram: Array) -> None:
    """Rows of XᵀX, from their items' raters and each user's items."""
    for row, counts in enumerate(gram):
        counts[:] = 0
        for user in raters[firsts[row] : firsts[row + 1]]:
            for item in items[starts[user] : starts[user + 1]]:
                counts[item] += np.float32(1)


@kernel
def _mirror(matrix: Array) -> None:
    """Copy the lower triangle to the upper, in strips that stay in the cache."""
    for first in range(0, len(matrix), 16):
        for i in range(first, len(matrix)):
            for j in range(first, min(first + 16, i)):
                matrix[j, i] = matrix[i, j]


@kernel
def _conjugate_gradients(
    starts: Array,
    items: Array,
    l2: np.float32,
    max_steps: int,
    solution: Array,
    residual: Array,
    direction: Array,
    product: Array,
) -> bool:
    """Solve (XᵀX + l2·I)·solution = residual, for unit columns. False if the steps run out."""
    zero, tiny = spread(np.float32(0)), spread(np.float32(1e-20))  # A column may finish early.
    square, kept = spread(np.float32(1)), zero
    for _ in range(max_steps):
        curvature = tiny
        for item in range(len(solution)):
            heading = load(residual, item, 0) + kept * load(direction, item, 0)
            store(direction, item, 0, heading)
            store(product, item, 0, spread(l2) * heading)
            curvature = curvature + spread(l2) * heading * heading
        for user in range(len(starts) - 1):
            summed = zero
            for row in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
                summed = summed + load(direction, items[row], 0)
            for row in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
                store(product, items[row], 0, load(product, items[row], 0) + summed)
            curvature = curvature + summed * summed
        step, last, square = square / curvature, square, zero
        for item in range(len(solution)):
            store(solution, item, 0, load(solution, item, 0) + step * load(direction, item, 0))
            left = load(residual, item, 0) - step * load(product, item, 0)
            store(residual, item, 0, left)
            square = square + left * left
        if total(square) < _TOLERANCE**2:
            return True
        kept = square / (last + tiny)
    return False
