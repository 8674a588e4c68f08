"""What the factors miss: a user's errors on the few items most closely tied to the one asked about.

Sequels, remakes and small genres are too many and too narrow for a factor each.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.models.gram import count_pairs, ridge_inverse
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel

MAX_ITEMS = 4096
"""Only the most rated items have neighbours, since finding them inverts an item × item matrix."""
N_TERMS = 10
_MIN_RATINGS = 10
_RIDGE = 100.0
_BLOCK = 256
_CLIP = 5.0
"""In standardised ratings: beyond any on a scale of stars, but it keeps outliers from spreading."""
_TERM_PRIOR = 0.03
"""The share of the errors' standard deviation that one term is expected to explain."""


@kernel
def _sum_products(
    starts: Indices, places: Codes, errors: Array, nearest: Codes, own: Array, sums: Array
) -> None:
    for user in range(len(starts) - 1):
        for row in range(starts[user], starts[user + 1]):
            own[places[row]] = errors[row]
        for row in range(starts[user], starts[user + 1]):
            place, error = np.uint32(places[row]), errors[row]
            for k in range(nearest.shape[1]):
                sums[place, k] += error * own[np.uint32(nearest[place, k])]
        for row in range(starts[user], starts[user + 1]):
            own[places[row]] = 0


@kernel
def _sum_terms(
    order: Indices, users: Codes, asked: Codes, times: Floats, scores: Floats,
    starts: Indices, places: Codes, rated: Array, rated_times: Floats, nearest: Codes, ties: Array,
    row_of: Indices, found: Indices, terms: Array,
) -> None:  # fmt: skip
    """`order` lists the queries user by user. row_of[place] is the last row seen for that item."""
    user = -1
    for query in order:
        if users[query] != user:
            user = users[query]
            for row in range(starts[user], starts[user + 1]):
                row_of[places[row]] = row
        place, first, count = np.uint32(asked[query]), starts[user], 0
        for k in range(nearest.shape[1]):  # Without a branch, which could not be predicted.
            found[np.uint64(count)] = k
            count += row_of[np.uint32(nearest[place, k])] >= first
        close = close_mass = 0.0
        for match in range(count):
            j = np.uint64(found[match])
            seen = np.uint64(row_of[np.uint32(nearest[place, j])])
            link, similarity = ties[place, j, 0], ties[place, j, 1]
            agreement, rarity = ties[place, j, 2], ties[place, j, 3]
            error, value = rated[seen, 0], rated[seen, 1]
            close += link * similarity**3 * error
            close_mass += link * similarity**3
            terms[query, 1] += link * similarity * error
            terms[query, 2] += link * similarity * rarity * error
            terms[query, 3] += similarity * agreement * error
            terms[query, 4] += link * agreement * error
            terms[query, 5] += link * (value - scores[query])
            terms[query, 6] += error * 60 / (60 + abs(rated_times[seen] - times[query]))
            terms[query, 7] += link
        terms[query, 0] = close / (close_mass + 0.01)
        terms[query, 8] = count


@kernel
def weigh_terms(terms: Array, weights: Array, limits: Array, sums: Floats) -> None:
    """A term that was rare in the pilots has a weight that holds only for the sizes seen there."""
    for row in range(len(terms)):
        total = 0.0
        for k in range(N_TERMS):
            total += weights[k] * min(max(terms[row, k], -limits[k]), limits[k])
        sums[row] = total


@dataclass(frozen=True)
class Neighbours:
    """Items with neighbours have places from 0. Rows are the training rows of those items."""

    place_of: Codes
    """Shape (items + 1,): −1 for an item without neighbours, and for the unknown item."""
    nearest: Codes
    """Shape (places, neighbours)."""
    ties: Array
    """Shape (places, neighbours, 4): link, similarity, agreement and rarity."""
    starts: Indices
    places: Codes
    rated: Array
    """Shape (rows, 2): the error and the rating, both standardised."""
    times: Floats

    def terms(self, pairs: Pairs, scores: Floats) -> Array:
        """Shape (pairs, N_TERMS), given the factor model's standardised scores."""
        asked = self.place_of[pairs.items]
        order = np.flatnonzero((pairs.users >= 0) & (asked >= 0))
        order = order[np.argsort(pairs.users[order], kind="stable")]
        times = np.full(len(asked), np.inf) if pairs.times is None else pairs.times
        terms = np.zeros((len(asked), N_TERMS), np.float32)
        terms[:, -1] = 1
        _sum_terms(
            order, pairs.users, asked, times, scores, self.starts, self.places, self.rated,
            self.times, self.nearest, self.ties, np.full(len(self.nearest), -1),
            np.empty(self.nearest.shape[1], np.int64), terms,
        )  # fmt: skip
        return terms


def _items_with_neighbours(train: Ratings) -> Indices:
    counts = np.bincount(train.items)
    most_rated = np.argsort(-counts, kind="stable")[:MAX_ITEMS]
    return most_rated[: max(int(np.count_nonzero(counts >= _MIN_RATINGS)), 1)]


def _links(shared: Array) -> Array:
    """The partial correlations of being rated by the same users, as in EASE (Steck 2019)."""
    links = ridge_inverse(shared.copy(), _RIDGE)
    scales = np.diag(links) ** -0.5
    links *= scales
    links *= -scales[:, None]
    return links


def _choose(links: Array, factors: Array, count: int) -> tuple[Codes, Array]:
    """Each item's `count` closest others, with the link and the similarity of each."""
    directions = factors / (np.linalg.norm(factors, axis=1, keepdims=True).astype(float) + 1e-9)
    nearest = np.empty((len(links), count), np.int32)
    ties = np.empty((len(links), count, 4), np.float32)
    for first in range(0, len(links), _BLOCK):
        block = slice(first, first + _BLOCK)
        cosines = np.maximum(directions[block] @ directions.T, 0, dtype=np.float32)
        distances = -links[block] * (cosines + 0.2)
        np.fill_diagonal(distances[:, block], np.inf)
        nearest[block] = chosen = np.sort(np.argpartition(distances, count)[:, :count])
        ties[block, :, 0] = np.take_along_axis(links[block], chosen, 1).clip(0)
        ties[block, :, 1] = np.take_along_axis(cosines, chosen, 1) ** 2
    return nearest, ties


def find_neighbours(
    train: Ratings, values: Floats, errors: Floats, item_factors: Array, count: int
) -> Neighbours:
    """`values` and `errors` are the training rows' standardised ratings and the model's errors."""
    items = _items_with_neighbours(train)
    place_of = np.full(train.n_items + 1, -1, np.int32)
    place_of[items] = np.arange(len(items))
    places = place_of[train.items]
    rows = np.flatnonzero(places >= 0)
    starts, places = np.searchsorted(train.users[rows], np.arange(train.n_users + 1)), places[rows]
    shared = np.empty((len(items), len(items)), np.float32)
    raters = sparse.csr_array((np.ones(len(rows), np.bool_), places, starts)).tocsc()
    count_pairs(raters.indptr, raters.indices, starts, places.view(np.uint32), shared)
    nearest, ties = _choose(_links(shared), item_factors[items], min(count, len(items) - 1))

    support = np.take_along_axis(shared, nearest, axis=1)
    rated = np.column_stack([errors[rows], values[rows]]).clip(-_CLIP, _CLIP).astype(np.float32)
    products = np.zeros(nearest.shape, np.float32)
    _sum_products(
        starts, places, rated[:, 0].copy(), nearest, np.zeros(len(items), np.float32), products
    )
    ties[..., 2], ties[..., 3] = products / (support + 30), (support + 10) ** -0.5
    times = np.zeros(len(rows)) if train.times is None else train.times[rows]
    return Neighbours(place_of, nearest, ties, starts, places, rated, times)


def term_weights(terms: Array, errors: Floats) -> Array:
    """The ridge regression of held-out errors on their terms."""
    sizes = np.sqrt(np.square(terms, dtype=np.float64).mean(axis=0)) + 1e-12
    scaled, errors = terms / sizes, errors.clip(-_CLIP, _CLIP)
    gram = np.einsum("nj,nk->jk", scaled, scaled) + np.eye(N_TERMS) / _TERM_PRIOR**2
    return (np.linalg.solve(gram, np.einsum("nk,n->k", scaled, errors)) / sizes).astype(np.float32)
