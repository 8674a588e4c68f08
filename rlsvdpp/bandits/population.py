"""The new-user world (Zou et al. 2020), and what a policy may learn from its training users."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from rlsvdpp.bandits.arms import click_threshold
from rlsvdpp.config import Config
from rlsvdpp.datasets.ratings import Ratings, canonical_ratings
from rlsvdpp.models.contract import Context
from rlsvdpp.models.svd import SVDpp
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import Progress
from rlsvdpp.runtime.seeds import random_stream

UNRATED, DISLIKED, LIKED, LOVED = range(4)
SIGNALS = np.array([[0, 0, 1, 1], [0, 1, 0, 0], [0, 0, 0, 1]], np.float32)
"""Liked, disliked and loved, for each answer."""

_FEWEST_USERS = 20
_MOST_VALIDATION_USERS = 1000
_MOST_NEIGHBOURS = 20_000
_LIKES_COVERED = 0.9
_MOST_SIGNALS = 8192  # Their covariance takes 270 MB.


class Population:
    """A tenth of the users are new, and up to another tenth choose the settings."""

    def __init__(self, ratings: Ratings, config: Config, progress: Progress, name: str) -> None:
        self.name, self.seed, self.progress = name, config.seed, progress
        ratings = ratings.without_repeats()
        if ratings.n_users < _FEWEST_USERS:
            raise InputError(
                f"Trying new users takes {_FEWEST_USERS} users, not {ratings.n_users}."
            )
        values, answers = ratings.values, np.full(len(ratings), LIKED, np.int8)
        self.threshold = None
        if ratings.is_rated or config.bandit.threshold is not None:
            self.threshold = click_threshold(values, config)
            answers[values < self.threshold] = DISLIKED
            if values[answers == LIKED].min() < values.max():
                answers[values == values.max()] = LOVED
        shape = ratings.n_users, ratings.n_items
        self.answers = sparse.csr_array((answers, (ratings.users, ratings.items)), shape)
        users, tenth = random_stream(self.seed, "new users").permutation(shape[0]), shape[0] // 10
        held_out = tenth + min(tenth, _MOST_VALIDATION_USERS)
        self.test, self.validation, self.train = np.split(users, [tenth, held_out])

    @cached_property
    def item_factors(self) -> Floats:
        """SVD++'s, from the training users; zero for an item that it did not meet.

        It is fitted to what earns here: five stars for a like, and one star for as many other
        items drawn at random. Ratings alone say nothing of what a user leaves unrated.
        """
        likes = self.answers[self.train] >= LIKED
        (users, items), (n_users, n_items) = likes.nonzero(), likes.shape
        others = random_stream(self.seed, "unliked").integers(n_items, size=len(items))
        pairs = np.unique(np.tile(users.astype(np.int64), 2) * n_items + np.append(items, others))
        stars = 1.0 + 4 * np.isin(pairs, users.astype(np.int64) * n_items + items)
        ids = ([*map(str, range(count))] for count in (n_users, n_items))
        train = canonical_ratings(pairs // n_items, pairs % n_items, stars, None, *ids)

        def on_step(done: int, total: int) -> None:
            self.progress("Fitting SVD++", done, total)

        fitted = SVDpp().fit(train, Context(self.seed, on_step=on_step)).item_factors
        factors = np.zeros((n_items, fitted.shape[1]))
        factors[train.item_ids.astype(int)] = fitted
        return factors

    def prior(self, users: Indices, picks: int, pool: int | None) -> "Prior":
        answers = self.answers[users]
        likes = (answers >= LIKED).sum(axis=0)
        if len(likes) < picks:
            raise InputError(
                f"The new-user world needs an item for each of its {picks} picks (--T). "
                f"The data has {len(likes):,}."
            )
        if not likes.any():
            raise InputError("No training user liked anything. Lower --threshold.")
        order = np.argsort(-likes, kind="stable")
        signals = SIGNALS[[True, *((answers.data == kind).any() for kind in (DISLIKED, LOVED))]]
        most = _MOST_SIGNALS // len(signals)
        if pool is not None and not picks <= pool <= most:
            raise InputError(f"With this data and T, the pool is {picks} to {most:,} items.")
        covering = int(np.searchsorted(likes[order].cumsum(), _LIKES_COVERED * likes.sum())) + 1
        items = order[: pool or min(max(covering, 2 * picks), most)]
        answers = answers[:, items]
        return Prior(answers, items, picks, len(order), signals, lambda: self.item_factors)


@dataclass(frozen=True)
class Prior:
    """Known users' answers on the pool: the N most liked items, in that order."""

    answers: sparse.csr_array
    items: Indices
    picks: int
    n_catalogue: int
    signals: Array
    """The rows of SIGNALS that this data has."""
    factors: Callable[[], Floats]
    """Of the whole catalogue."""

    @cached_property
    def observed(self) -> sparse.csr_array:
        """Shape (users, signals × N). The first N columns are the likes."""
        known = self.answers
        parts = [(row[known.data], known.indices, known.indptr) for row in self.signals]
        observed = sparse.hstack([sparse.csr_array(part, known.shape) for part in parts], "csr")
        observed.eliminate_zeros()
        return observed

    @cached_property
    def neighbours(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Answers by item, and `observed`, of a capped sample: each new user meets all of it."""
        return self.answers[:_MOST_NEIGHBOURS].T.tocsr(), self.observed[:_MOST_NEIGHBOURS]

    @cached_property
    def means(self) -> Floats:
        return self.observed.sum(axis=0, dtype=float) / self.observed.shape[0]

    @property
    def popularity(self) -> Floats:
        return self.means[: len(self.items)]

    @cached_property
    def variance(self) -> float:
        """Of a like among the most liked items: the unit of the noise."""
        top = self.popularity[:40]
        return max(float(np.mean(top * (1 - top))), 1e-4)

    @cached_property
    def covariance(self) -> Array:
        observed = self.observed
        covariance = np.zeros((len(self.means), len(self.means)), np.float32)
        _covariance(observed.indptr, observed.indices, self.means, covariance)
        return covariance

    @cached_property
    def features(self) -> Array:
        """x_i, such that a like is about popularity_i + x_i·θ, with θ ~ N(0, I) over users.

        The factors are scaled by popularity, which with its root is a feature too. The known
        users' likes, projected on these, give θ's covariance, which is then whitened.
        """
        size, popularity = len(self.items), self.popularity
        factors = self.factors()[self.items]
        raw = np.column_stack([factors * popularity[:, None], popularity, popularity**0.5])
        basis, lengths, _ = np.linalg.svd(raw, full_matrices=False)
        basis = basis[:, lengths > 1e-9 * lengths[0]]
        tastes = self.observed[:, :size] @ basis - popularity @ basis
        variances, axes = np.linalg.eigh(tastes.T @ tastes / len(tastes))
        return (basis @ axes * np.sqrt(variances.clip(0))).astype(np.float32)


@kernel
def _covariance(starts: Codes, columns: Codes, means: Floats, out: Array) -> None:
    """Of a sparse matrix of ones. SciPy's product would hold a second, larger copy."""
    for user in range(len(starts) - 1):
        own = columns[starts[user] : starts[user + 1]]
        for i in own:
            for j in own:
                out[i, j] += 1
    for i in range(len(means)):
        for j in range(len(means)):
            out[i, j] = out[i, j] / (len(starts) - 1) - means[i] * means[j]
