"""EASE (Steck 2019): a ridge regression of each item on all the others, in closed form."""

from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta
from scipy import sparse

from rlsvdpp.datasets.history import ListQueries
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.contract import Context, Estimator
from rlsvdpp.models.gram import gram_inverse
from rlsvdpp.models.popular import checked
from rlsvdpp.runtime.arrays import Array, Codes, Indices
from rlsvdpp.runtime.compiled import kernel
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
        ones = sparse.csr_array((np.ones(len(train), np.bool_), items, train.starts))
        with ThreadPoolExecutor(context.threads) as pool:
            inverse = gram_inverse(ones[:, :n_dense], self.l2, pool, context.on_step)
            return EaseScorer(ranks, ease_weights(inverse), *self._neighbours(ones, pool, context))

    def _neighbours(
        self, ones: sparse.csr_array, pool: Executor, context: Context
    ) -> tuple[Codes, Array]:
        n_items, raters = ones.shape[1], ones.tocsc()
        shape = (n_items, _NEIGHBOURS if self.max_items < n_items else 0)
        neighbours, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)

        def find(first: int) -> None:
            scratch = np.zeros(n_items, np.int32), np.empty(n_items + 1, np.int64)
            for item in range(first, min(first + _BLOCK, n_items)):
                users = raters.indices[raters.indptr[item] : raters.indptr[item + 1]]
                keys = _companions(item, users, ones.indptr, ones.indices, *scratch)
                if len(keys) > _NEIGHBOURS:
                    keys.partition(_NEIGHBOURS)
                counts, met = np.divmod(np.sort(keys[:_NEIGHBOURS]), n_items)
                outside = np.maximum(met, item) >= self.max_items
                counts, met = -counts[outside], met[outside]
                neighbours[item, : len(met)] = met
                weights[item, : len(met)] = counts / (len(users) + self.l2 + counts.sum())
            context.on_step(first, n_items)

        list(pool.map(find, range(0, n_items if neighbours.size else 0, _BLOCK)))
        return neighbours, weights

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
def _companions(
    item: int, users: Array, starts: Array, items: Array, counts: Array, keys: Array
) -> Array:
    """The users' other items, each less its count × the number of items: the commonest is least."""
    size, counts[item] = 0, 1
    for user in users:
        for other in items[starts[user] : starts[user + 1]]:
            keys[size] = other
            size += counts[np.uint32(other)] == 0
            counts[np.uint32(other)] += 1
    for k, other in enumerate(keys[:size]):
        keys[k], counts[other] = other - counts[other] * len(counts), 0
    counts[item] = 0
    return keys[:size]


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
