"""Ridge regressions among the most rated items, from faded counts of pairs."""

from concurrent.futures import Executor

import numpy as np

from rlsvdpp.models.ease import ease_weights
from rlsvdpp.models.gram import ridge_inverse
from rlsvdpp.models.sequence.index import Index, Rows, fading
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.compiled import kernel

EASE, LIFT, WIDE, WIDE_NEXT, DIRECTION, NEAR, NEAR_NEXT, NEAR_LIFT = range(N_MATRICES := 8)
# The matrix, the fade of the history, and whether the history is weighted by its ratings.
_SIGNALS = [
    *[(EASE, 1, 0), (EASE, 1, 1), (EASE, 0.9, 0), (LIFT, 0.7, 0), (LIFT, 1, 0)],
    *[(WIDE, 0.95, 0), (WIDE, 1, 0), (WIDE_NEXT, 0.95, 0), (WIDE_NEXT, 0.95, 1)],
    *[(NEAR, 0.75, 0), (NEAR, 1, 0), (NEAR, 0.2, 0), (NEAR_NEXT, 0.75, 0), (NEAR_NEXT, 0.2, 0)],
    *[(NEAR_LIFT, 0.01, 0), (NEAR_LIFT, 0.6, 0), (NEAR_LIFT, 0.9, 0)],
    *[(DIRECTION, 0.3, 0), (DIRECTION, 0.9, 0)],
]
N_SIGNALS = len(_SIGNALS)
_MATRICES, _, _RATED = np.array(_SIGNALS, np.int64).T.copy()
_FADES = fading(np.array(_SIGNALS)[:, 1])
_NEGLIGIBLE = 0.005
_MIN_RATINGS, _MIN_ITEMS = 20, 1000


def dense_count(counts: Array, max_items: int) -> int:
    """How many items the regressions cover. Rare ones would cost much and add nothing."""
    wanted = max((counts >= _MIN_RATINGS).sum(), _MIN_ITEMS)
    return int(min(wanted, (counts > 0).sum(), max_items))


def regressions(index: Index, n_dense: int, pool: Executor) -> Array:
    """(matrices, from item, to item).

    With F(γ) the faded pair counts, P = (F + Fᵀ + diag(counts) + l2·I)⁻¹ gives EASE's weights
    over a soft window, and P·(F(γ) − F(η)) regresses the following items on the history.
    """
    weights = np.empty((N_MATRICES, n_dense, n_dense), np.float32)

    def pairs(fade: float) -> Array:
        counts = np.zeros((n_dense, n_dense), np.float32)
        _count_pairs(index, fading(np.array([fade])).ravel(), counts)
        return counts

    def invert(following: Array, matrix: int, l2: float) -> Array:
        gram = np.add(following, following.T, out=weights[matrix])
        np.fill_diagonal(gram, np.diff(index.starts[: n_dense + 1]))
        return ridge_inverse(gram, l2)

    def whole() -> None:
        following = pairs(1)
        _lift(np.add(following, following.T, out=weights[LIFT]), 1)
        ease_weights(invert(following, EASE, 500))

    def wide() -> None:
        following, soon = pairs(0.95), pairs(0.85)
        inverse = invert(following, WIDE, 400)
        np.matmul(inverse, np.subtract(following, soon, out=following), out=weights[WIDE_NEXT])
        ease_weights(inverse)
        np.log(np.add(soon, 1, out=soon), out=soon)
        np.subtract(soon, soon.T, out=weights[DIRECTION])

    def near() -> None:
        following = pairs(0.75)
        inverse = invert(following, NEAR, 150)
        np.matmul(inverse, following, out=weights[NEAR_NEXT])
        ease_weights(inverse)
        _lift(np.add(following, following.T / 2, out=weights[NEAR_LIFT]), 0.4)

    list(pool.map(lambda fit: fit(), [wide, near, whole]))
    return weights


def _lift(counts: Array, prior: float) -> None:
    """In place, the log of each count over what independent items would give."""
    shares = counts.sum(axis=0) / (counts.sum() + prior)
    for rows in np.array_split(counts, len(counts) // 32 + 1):
        np.log((rows + prior) / (rows.sum(axis=1, keepdims=True) * shares + prior), out=rows)


@kernel
def _count_pairs(index: Index, fades: Array, counts: Array) -> None:
    """counts[i, j] sums fade^distance over the places where j follows i. Ties count half."""
    items, steps = index.rows.items, index.rows.steps
    for item, total in enumerate(counts):
        for row in index.occurrences[index.starts[item] : index.starts[item + 1]]:
            first = row
            while steps[first] == 0:
                first -= 1
            weight, share = np.float32(1), np.float32(0.5)
            for other in range(np.uint32(first), np.uint32(len(items))):
                if other > row:
                    weight *= fades[steps[other]]
                    share = np.float32(1) if steps[other] else share
                    if weight < _NEGLIGIBLE:
                        break
                if items[other] < len(total):
                    total[np.uint32(items[other])] += weight * share
        total[item] = 0


@kernel
def advance(scores: Array, weights: Array, history: Rows, first: int, stop: int) -> None:
    """Bring `scores` (signals, items) from the history before `first` to that before `stop`."""
    left = np.ones((stop - first + 1, N_SIGNALS), np.float32)
    for row in range(stop - first - 1, -1, -1):
        for k in range(N_SIGNALS):
            left[row, k] = left[row + 1, k] * _FADES[history.steps[first + row], k]
    for k in range(N_SIGNALS):
        total, weight = scores[k], left[0, k]
        for item in range(len(total) if weight < 1 else 0):
            total[item] *= weight
    for row in range(first, stop):
        for k in range(N_SIGNALS):
            total, weight = scores[k], left[row - first + 1, k]
            if history.items[row] < len(total) and weight > _NEGLIGIBLE:
                weight *= history.ratings[row] if _RATED[k] else np.float32(1)
                source = weights[_MATRICES[k], history.items[row]]
                for item in range(len(total) if weight else 0):
                    total[item] += weight * source[item]
