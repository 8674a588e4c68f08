"""One Gibbs sweep over every part of the model. Each part keeps the shared residuals in step."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.bayes.drift import Drift, moments_of
from rlsvdpp.models.bayes.groups import GroupEffects, group_keys
from rlsvdpp.models.bayes.layout import gather, sides_of
from rlsvdpp.models.bayes.noise import Noise
from rlsvdpp.models.bayes.priors import Factors
from rlsvdpp.models.bayes.response import SPREAD, OrderedLevels, level_tops
from rlsvdpp.models.bayes.vectors import RELAXATION

RunAll = Callable[[Iterable[Callable[[], None]]], None]
"""Runs tasks that touch no common data, in any order or at once."""

_PLAIN_SWEEPS = 3
"""Over-relaxing from a cold start would overshoot, and ring for many sweeps."""


class Sampler:
    """Each task has a random stream of its own, so the order of tasks cannot change a draw."""

    def __init__(self, train: Ratings, n_factors: int, rng: np.random.Generator) -> None:
        self._rng, self._sweeps_done = rng, 0
        by_user, by_item, self._item_order = sides_of(train)
        self._user_order = np.empty_like(self._item_order)
        self._user_order[self._item_order] = np.arange(len(train))
        self._shards = [by_user.shards(), by_item.shards()]
        self._streams = [rng.spawn(len(shards)) for shards in self._shards]
        self.users = Factors(by_user, by_item, n_factors, 0, *rng.spawn(1))
        self.items = Factors(by_item, by_user, n_factors, 1, *rng.spawn(1))
        self.noise = Noise(by_user, by_item)

        self.centre, self.unit = train.values.mean(), train.values.std() / SPREAD
        self.ordered = None
        if (tops := level_tops(train.values)) is not None:
            self.ordered = OrderedLevels(train.values, tops, train.n_users)
            self.residuals = self.ordered.latents.copy()
        else:
            self.residuals = ((train.values - self.centre) / (self.unit or 1)).astype(np.float32)
        self._item_residuals, self._weights = np.empty((2, len(train)), np.float32)

        self.drift, self.groups = None, []
        if train.times is not None:
            self.drift = Drift(moments_of(train), self._shards[0])
            around = self.drift.moments.around(train.users, train.times)
            self.groups = [GroupEffects(k) for k in group_keys(train.items, train.times, around)]

    def sweep(self, run_all: RunAll) -> None:
        omega = RELAXATION if self._sweeps_done >= _PLAIN_SWEEPS else 1.0
        run_all(partial(self._draw_items, k, omega) for k in range(len(self._shards[1])))
        users = [partial(self._draw_users, k, omega) for k in range(len(self._shards[0]))]
        run_all([self.items.draw_prior, *users])
        run_all([self._draw_shared, self.users.draw_prior])
        self._sweeps_done += 1

    def _draw_items(self, index: int, relaxation: float) -> None:
        shard, rng = self._shards[1][index], self._streams[1][index]
        residuals, weights, rows = (
            self._item_residuals,
            self._weights,
            self.items.side.rows_of(shard),
        )
        gather(self.residuals, self._item_order[rows], residuals[rows])
        self.noise.fill_weights(1, shard, weights)
        self.items.draw_shard(shard, self.users.vectors, residuals, weights, relaxation, rng)

    def _draw_users(self, index: int, relaxation: float) -> None:
        shard, rng = self._shards[0][index], self._streams[0][index]
        residuals, weights, rows = self.residuals, self._weights, self.users.side.rows_of(shard)
        gather(self._item_residuals, self._user_order[rows], residuals[rows])
        self.noise.fill_weights(0, shard, weights)
        self.users.draw_shard(shard, self.items.vectors, residuals, weights, relaxation, rng)
        if self.ordered:
            self.ordered.draw_shard(
                shard, self.users.side.starts_of(shard), residuals, weights, rng
            )
        if self.drift:
            self.drift.draw_shard(index, residuals, weights, rng)

    def _draw_shared(self) -> None:
        if self.drift:
            self.drift.draw_sizes(self.residuals, self._rng)
        for effects in self.groups:
            effects.draw(self.residuals, self._weights, self._rng)
        if self.ordered:
            self.ordered.draw_prior(self._rng)
        self.noise.draw(self.residuals, self._rng)
