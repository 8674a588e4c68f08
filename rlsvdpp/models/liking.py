"""What makes a rating model's lists worth showing, using only what a model file holds."""

from functools import cached_property

import numpy as np

from rlsvdpp.datasets.history import ListQueries
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Array, Codes, Floats
from rlsvdpp.runtime.seeds import random_stream

_NOISE = 0.8
"""A rating's standard deviation around its prediction, as a share of all ratings'."""
_LOGISTIC_SLOPE = 1.7  # The logistic curve that is nearest to the normal one.
_SAMPLED_USERS = 256


class Liking:
    def __init__(self, base: Fitted, relevant: float) -> None:
        self._base, self._relevant = base, relevant
        self._noise = _NOISE * float(base.train.values.std()) or 1.0
        self._counts = np.bincount(base.train.items).astype(np.float64)

    def of(self, ratings: Floats, items: Codes | slice) -> Floats:
        """The share of users who rated each item × the chance that this rating is a like."""
        logits = np.subtract(max(self._relevant, self._base.scale[0]), ratings)
        logits *= _LOGISTIC_SLOPE / self._noise
        odds = np.exp(logits.clip(-50, 50, out=logits), out=logits)
        odds += 1
        return np.divide(self._counts[items] / self._base.train.n_users, odds, out=odds)

    def fold_in(self, ratings: Floats, queries: ListQueries, fresh: Array) -> None:
        """Move the `fresh` rows of predicted ratings by what their histories add to training.

        Tastes are taken as Gaussian, with the mean and covariance of the model's predictions for
        a sample of its users. That serves any model, with no refit.
        """
        train, history = self._base.train, queries.history
        for row in fresh:
            seen = slice(history.first[row], history.stop[row])
            taste = self._posterior(history.items[seen], history.values[seen])
            if (user := queries.users[row]) < 0:
                ratings[row] = taste
            else:
                known = slice(train.starts[user], train.starts[user + 1])
                ratings[row] += taste - self._posterior(train.items[known], train.values[known])

    def _posterior(self, items: Codes, values: Floats) -> Floats:
        mean, directions = self._tastes
        rated = directions[items]
        gram = rated.T @ rated + self._noise**2 * np.eye(rated.shape[1])
        return mean + directions @ np.linalg.solve(gram, rated.T @ (values - mean[items]))

    @cached_property
    def _tastes(self) -> tuple[Floats, Floats]:
        train = self._base.train
        users = random_stream(0, "tastes").permutation(train.n_users)[:_SAMPLED_USERS]
        times = None if train.times is None else train.times[train.starts[users + 1] - 1] + 1
        sample = self._base.score_all_items(users.astype(np.int32), times)
        mean = sample.mean(axis=0)
        return mean, np.ascontiguousarray((sample - mean).T / len(users) ** 0.5)
