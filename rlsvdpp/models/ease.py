"""EASE (Steck 2019): a ridge regression of each item on all the others, in closed form."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta
from scipy import sparse
from scipy.linalg import lapack

from rlsvdpp.datasets.history import ListQueries
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.contract import Context, Estimator
from rlsvdpp.models.popular import checked
from rlsvdpp.runtime.arrays import Array, Codes, Indices
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.errors import DivergedError
from rlsvdpp.runtime.seeds import random_stream

_NEIGHBOURS = 100
_BLOCK, _STRIP = 512, 512


def popularity_ranks(train: Ratings, seed: int) -> Codes:
    """Each item's place, most rated first. Ties fall at random, since ids can follow time."""
    counts = np.bincount(train.items, minlength=train.n_items)
    draws = random_stream(seed, "popularity").random(train.n_items)
    return np.argsort(np.lexsort((draws, -counts))).astype(np.int32)


def checked_ranks(arrays: Mapping[str, Array], train: Ratings) -> Codes:
    ranks = checked(arrays, "ranks", np.int32, train.n_items)
    if not np.array_equal(np.sort(ranks), np.arange(train.n_items)):
        raise ValueError("'ranks' is not an order of the items")
    return ranks


def top_items(scores: Array, among: Indices, count: int) -> Indices:
    """The best of the items `among`, in order. Ties go to the earlier."""
    if len(among) > count:
        among = among[scores[among] >= np.partition(scores[among], -count)[-count]]
    return among[np.argsort(-scores[among], kind="stable")[:count]]


def ridge_inverse(gram: Array, l2: float) -> Array:
    """(gram + l2·I)⁻¹ by Cholesky, in the memory of the symmetric float32 `gram`."""
    gram[np.diag_indices_from(gram)] += l2
    factor, failed = lapack.spotrf(gram.T, overwrite_a=True, clean=False)
    if failed:
        raise DivergedError(f"An l2 of {l2:g} is too small for these ratings. Raise it.")
    inverse = lapack.spotri(factor, overwrite_c=True)[0].T
    _mirror(inverse)
    return inverse


def ease_weights(inverse: Array) -> Array:
    """B = I − P / diag(P), in the memory of P."""
    inverse /= -inverse.diagonal()
    np.fill_diagonal(inverse, 0)
    return inverse


@dataclass(frozen=True)
class EaseScorer:
    """Items are numbered by `ranks`, so that the dense ones come first."""

    ranks: Codes
    weights: Array
    neighbours: Codes
    """For each item, those that it adds to outside `weights`."""
    neighbour_weights: Array

    def score_items(self, queries: ListQueries) -> Array:
        history = queries.history.compacted()
        return self._scores(self.ranks[history.items], np.append(0, history.stop))

    def similar_items(self, item: int) -> Array:
        return self._scores(self.ranks[[item]], np.array([0, 1]))[0]

    def _scores(self, items: Codes, starts: Indices) -> Array:
        # Popularity settles what the history does not, as when it is empty.
        prior = np.linspace(0, -1e-7, len(self.ranks), dtype=np.float32)
        scores = np.tile(prior, (len(starts) - 1, 1))
        is_dense = items < len(self.weights)
        _add_rows(np.append(0, is_dense.cumsum())[starts], items[is_dense], self.weights, scores)
        for query in range(len(scores) if self.neighbours.size else 0):
            own = items[starts[query] : starts[query + 1]]
            weights = self.neighbour_weights[own].ravel()
            np.add.at(scores[query], self.neighbours[own].ravel(), weights)
        return scores.take(self.ranks, axis=1)

    def to_arrays(self) -> dict[str, Array]:
        return dict(vars(self))


class Ease(Estimator):
    """With X the users' items as ones, P = (XᵀX + l2·I)⁻¹ and scores are x·(I − P / diag(P)).

    That holds among the `max_items` most rated. Any other pair in which j is among i's commonest
    companions weighs XᵀX[i, j] / (XᵀX[i, i] + l2 + the sum of XᵀX over i's such pairs).
    """

    label = "EASE"
    predicts_ratings = False
    space: ClassVar[Mapping[str, Any]] = {"l2": {"low": 10, "high": 10_000, "log": True}}

    l2: Annotated[float, Meta(gt=0, le=1e9)] = 500.0
    max_items: Annotated[int, Meta(ge=1, le=40_000)] = 12_000

    def memory(self, train: Ratings) -> float:
        dense = min(train.n_items, self.max_items)
        return 4.0 * dense**2 + 24 * len(train) + 8 * _NEIGHBOURS * train.n_items

    def fit(self, train: Ratings, context: Context) -> EaseScorer:
        ranks = popularity_ranks(train, context.seed)
        items, n_dense = ranks[train.items], min(train.n_items, self.max_items)
        raters = sparse.csr_array((np.ones(len(train), np.bool_), items, train.starts)).tocsc()
        gram = np.empty((n_dense, n_dense), np.float32)
        shape = (train.n_items, _NEIGHBOURS if n_dense < train.n_items else 0)
        neighbours, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)

        def count(first: int) -> None:
            counts = np.empty(train.n_items, np.float32)
            for item in range(first, min(first + _BLOCK, train.n_items)):
                users = raters.indices[raters.indptr[item] : raters.indptr[item + 1]]
                _count_companions(users, train.starts, items, counts)
                if item < n_dense:
                    gram[item] = counts[:n_dense]
                if shape[1]:
                    counts[item] = 0
                    met = top_items(counts, np.flatnonzero(counts > 0), _NEIGHBOURS)
                    met = met[np.maximum(met, item) >= n_dense]
                    neighbours[item, : len(met)] = met
                    weights[item, : len(met)] = counts[met]
                    weights[item] /= len(users) + self.l2 + weights[item].sum()
            context.on_step(first, 2 * train.n_items)

        with ThreadPoolExecutor(context.threads) as pool:
            list(pool.map(count, range(0, train.n_items, _BLOCK)))
        return EaseScorer(ranks, ease_weights(ridge_inverse(gram, self.l2)), neighbours, weights)

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> EaseScorer:
        weights = checked(arrays, "weights", np.float32, None, None)
        neighbours = checked(arrays, "neighbours", np.int32, train.n_items, None)
        if not weights.shape[0] == weights.shape[1] <= train.n_items or (
            ((neighbours < 0) | (neighbours >= train.n_items)).any()
        ):
            raise ValueError("the weights name items that the ratings lack")
        neighbour_weights = checked(arrays, "neighbour_weights", np.float32, *neighbours.shape)
        return EaseScorer(checked_ranks(arrays, train), weights, neighbours, neighbour_weights)


@kernel
def _count_companions(users: Array, starts: Indices, items: Codes, counts: Array) -> None:
    counts[:] = 0
    for user in users:
        for item in items[starts[user] : starts[user + 1]]:
            counts[np.uint32(item)] += np.float32(1)


@kernel
def _mirror(matrix: Array) -> None:
    """Copy the lower triangle to the upper, in strips that stay in the cache."""
    for first in range(0, len(matrix), 16):
        for i in range(first, len(matrix)):
            for j in range(first, min(first + 16, i)):
                matrix[j, i] = matrix[i, j]


@kernel
def _add_rows(starts: Array, dense: Array, weights: Array, scores: Array) -> None:
    # Four rows at a time, in strips of columns that stay in the cache from query to query.
    for low in range(0, len(weights), _STRIP):
        high = min(low + _STRIP, len(weights))
        for query in range(len(scores)):
            total, rows = scores[query, low:high], dense[starts[query] : starts[query + 1]]
            for k in range(0, len(rows) - 3, 4):
                a, b = weights[rows[k], low:high], weights[rows[k + 1], low:high]
                c, d = weights[rows[k + 2], low:high], weights[rows[k + 3], low:high]
                for j in range(len(total)):
                    total[j] += (a[j] + b[j]) + (c[j] + d[j])
            for row in rows[len(rows) // 4 * 4 :]:
                a = weights[row, low:high]
                for j in range(len(total)):
                    total[j] += a[j]
