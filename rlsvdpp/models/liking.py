"""What makes a rating model's lists worth showing, using only what a model file holds."""

from functools import cached_property

import numpy as np

from rlsvdpp.datasets.history import ListQueries
from rlsvdpp.models.exposure import Exposure
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Array, Codes, Floats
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

    def weights(self, queries: ListQueries) -> tuple[Floats, Floats]:
        """What `of` needs for each query and item."""
        exposure, like_rates = self._statistics
        lengths = (queries.history.stop - queries.history.first)[:, None]
        trust = lengths / (lengths + _HALF_TRUST)
        chances = exposure.of(queries)
        return chances * ((1 - trust) * like_rates), np.multiply(chances, trust, out=chances)

    def of(self, ratings: Floats, floor: Floats, slope: Floats) -> Floats:
        """The chance that the user rates the item × the chance that this rating is a like.

        The latter goes from the item's share of likes to the model's word as the history grows.
        """
        logits = np.subtract(max(self._relevant, self._base.scale[0]), ratings)
        logits *= _LOGISTIC_SLOPE / self._noise
        odds = np.exp(logits.clip(-50, 50, out=logits), out=logits)
        odds += 1
        return np.add(np.divide(slope, odds, out=odds), floor, out=odds)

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
