"""What makes a rating model's lists worth showing, using only what a model file holds."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from rlsvdpp.datasets.history import ListQueries
from rlsvdpp.models.exposure import Exposure
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Array, Codes, Floats
from rlsvdpp.runtime.compiled import reordering_kernel
from rlsvdpp.runtime.seeds import random_stream

_NOISE = 0.8
"""A rating's standard deviation around its prediction, as a share of all ratings'."""
_LOGISTIC_SLOPE = 1.7  # The logistic curve that is nearest to the normal one.
_HALF_TRUST = 20
_SAMPLED_USERS = 256


class Liking:
    def __init__(self, base: Fitted, relevant: float) -> None:
        self._base, self._relevant = base, relevant
        self._noise = _NOISE * float(base.train.values.std()) or 1.0

    def of(self, queries: ListQueries) -> Callable[[Floats], Floats]:
        """A function from predicted ratings to scores, both shaped (queries, items).

        A score is the chance that the user rates the item × the chance that this rating is a like.
        The latter goes from the item's share of likes to the model's word as the history grows.
        """
        exposure, like_rates = self._statistics
        lengths = queries.history.stop - queries.history.first
        trust = lengths / (lengths + _HALF_TRUST)
        curve = float(max(self._relevant, self._base.scale[0])), _LOGISTIC_SLOPE / self._noise
        return partial(_scores, exposure.of(queries), like_rates, trust, *curve)

    @cached_property
    def _statistics(self) -> tuple[Exposure, Floats]:
        train = self._base.train
        likes = np.bincount(train.items, train.values >= self._relevant)
        return Exposure(train), likes / np.bincount(train.items)

    def fold_in(self, ratings: Floats, queries: ListQueries, fresh: Array) -> None:
        """Move the `fresh` rows of predicted ratings by what their histories add to training.

        Tastes are taken as Gaussian, with the mean and covariance of the model's predictions for
        a sample of its users. That serves any model, with no refit.
        """
        if not len(fresh):
            return
        train, history, users = self._base.train, queries.history, queries.users[fresh]
        mean, directions = self._tastes
        moves = np.empty((len(fresh), directions.shape[1]))
        for move, row, user in zip(moves, fresh, users, strict=True):
            seen = slice(history.first[row], history.stop[row])
            move[:] = self._posterior(history.items[seen], history.values[seen])
            if user >= 0:
                known = slice(train.starts[user], train.starts[user + 1])
                move -= self._posterior(train.items[known], train.values[known])
        ratings[fresh[users < 0]] = mean
        ratings[fresh] += moves @ directions.T

    def _posterior(self, items: Codes, values: Floats) -> Array:
        """The mean weight of each direction, from the smaller of two equivalent systems."""
        mean, directions = self._tastes
        rated, residuals = directions[items], values - mean[items]
        noise = self._noise**2 * np.eye(min(rated.shape))
        if len(items) < rated.shape[1]:
            return rated.T @ np.linalg.solve(rated @ rated.T + noise, residuals)
        return np.linalg.solve(rated.T @ rated + noise, rated.T @ residuals)

    @cached_property
    def _tastes(self) -> tuple[Floats, Floats]:
        train = self._base.train
        users = random_stream(0, "tastes").permutation(train.n_users)[:_SAMPLED_USERS]
        times = None if train.times is None else train.times[train.starts[users + 1] - 1] + 1
        sample = self._base.score_all_items(users.astype(np.int32), times)
        mean = sample.mean(axis=0)
        return mean, np.ascontiguousarray((sample - mean).T / len(users) ** 0.5)


@reordering_kernel
def _scores(
    chances: Floats, like_rates: Floats, trust: Floats, middle: float, slope: float, ratings: Floats
) -> Floats:
    scores = np.empty(ratings.shape)
    for query, weight in enumerate(trust):
        for item in range(len(like_rates)):
            # The odds against are exp(x)^1024, by a series, since exp does not vectorise.
            x = min(max((middle - ratings[query, item]) * slope, -50.0), 50.0) / 1024
            odds = (1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))) ** 1024
            like = (1 - weight) * like_rates[item] + weight / (1 + odds)
            scores[query, item] = chances[query, item] * like
    return scores
