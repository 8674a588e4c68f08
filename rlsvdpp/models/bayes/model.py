"""The fitted model: the posterior's mean rating, plus what the item's neighbours add."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from rlsvdpp.datasets.ratings import Pairs
from rlsvdpp.models.bayes.checking import check_arrays
from rlsvdpp.models.bayes.neighbours import N_TERMS, Neighbours, weigh_terms
from rlsvdpp.models.bayes.posterior import Posterior, section
from rlsvdpp.models.bayes.tails import baseline_scores
from rlsvdpp.runtime.arrays import Array, Codes, Floats

_PAIRS_AT_ONCE = 2**16
"""Keeps the intermediate arrays small, and in the cache."""
_NO_LIMITS = np.full(N_TERMS, np.inf, np.float32)


def _in_blocks(pairs: Pairs) -> list[Pairs]:
    starts = range(0, max(len(pairs.users), 1), _PAIRS_AT_ONCE)
    blocks = [slice(start, start + _PAIRS_AT_ONCE) for start in starts]
    times = pairs.times
    return [
        Pairs(pairs.users[rows], pairs.items[rows], None if times is None else times[rows])
        for rows in blocks
    ]


class BayesModel:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = dict(arrays)
        self._posterior = Posterior(self._arrays)
        stored = section(self._arrays, "neighbours_")
        self._neighbours = Neighbours(**stored) if stored else None

    def to_arrays(self) -> dict[str, Array]:
        return dict(self._arrays)

    def check(self, n_users: int, n_items: int) -> None:
        """Raise ValueError unless the arrays make a model that is safe to score with."""
        check_arrays(self._arrays, n_users, n_items)

    @property
    def mean(self) -> float:
        return self._posterior.centre

    @cached_property
    def user_bias(self) -> Floats:
        """Each user's score for an average item, less the average user's."""
        users = np.arange(self._posterior.n_users, dtype=np.int32)
        scores = self.score(Pairs(users, np.full_like(users, -1), None))
        return scores - scores.mean()

    @property
    def item_factors(self) -> Array:
        return self._posterior.item_factors

    def score(self, pairs: Pairs) -> Floats:
        return np.concatenate(
            [self._adjusted(part, self._posterior.rating(part)[0]) for part in _in_blocks(pairs)]
        )

    def predictive_std(self, pairs: Pairs) -> Floats:
        return np.concatenate([self._posterior.rating(part)[1] for part in _in_blocks(pairs)])

    def score_all_items(self, users: Codes, times: Floats | None) -> Floats:
        count = self._posterior.n_items
        table, step = np.empty((len(users), count)), _PAIRS_AT_ONCE // count + 1
        for first in range(0, len(users), step):
            rows = slice(first, first + step)
            grid = self._posterior.grid(users[rows], None if times is None else times[rows])
            when = None if times is None else times[rows].repeat(count)
            pairs = Pairs(grid.users.repeat(count), np.tile(grid.items, len(grid.users)), when)
            scores = self._posterior.rating(grid)[0].ravel()
            table[rows] = self._adjusted(pairs, scores).reshape(-1, count)
        return table

    def uncertainty_all_items(self, users: Codes, times: Floats | None) -> Floats:
        return self._posterior.uncertainty(self._posterior.grid(users, times))

    def _adjusted(self, pairs: Pairs, scores: Floats) -> Floats:
        arrays, adjusted = self._arrays, scores
        if "baseline_share" in arrays:
            adjusted = scores + arrays["baseline_share"] * (baseline_scores(arrays, pairs) - scores)
        if self._neighbours is None:
            return adjusted
        terms = self._neighbours.terms(pairs, self._posterior.standardised(scores))
        limits, sums = arrays.get("term_limits", _NO_LIMITS), np.empty(len(terms))
        weigh_terms(terms, arrays["term_weights"], limits, sums)
        return adjusted + self._posterior.unit * sums
