"""One Gibbs sweep over every part of the model. Each part keeps the shared residuals in step."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.bayes.calendar import GroupEffects, calendar_keys
from rlsvdpp.models.bayes.drift import Drift, moments_of
from rlsvdpp.models.bayes.layout import sides_of
from rlsvdpp.models.bayes.noise import Noise
from rlsvdpp.models.bayes.priors import Factors
from rlsvdpp.models.bayes.response import MAX_LEVELS, SPREAD, OrderedLevels
from rlsvdpp.models.bayes.vectors import draw_vectors
from rlsvdpp.runtime.seeds import random_stream

RELAXATION = 1.5

RunAll = Callable[[Iterable[Callable[[], None]]], None]
"""Runs tasks that touch no common data, in any order or at once."""


class Sampler:
    def __init__(self, train: Ratings, width: int, seed: int) -> None:
        stream = partial(random_stream, seed, "bayes")
        self.rng = stream("shared")
        by_user, by_item, self.item_order = sides_of(train)
        self.user_order = np.empty_like(self.item_order)
        self.user_order[self.item_order] = np.arange(len(train))
        self.users = Factors(by_user, by_item, width, 0, stream("user prior"))
        self.items = Factors(by_item, by_user, width, 1, stream("item prior"))
        self.user_shards = [(s, stream("users", s.start)) for s in by_user.shards()]
        self.item_shards = [(s, stream("items", s.start)) for s in by_item.shards()]
        self.noise = Noise(train)

        self.level_values = np.unique(train.values)
        self.centre, self.unit = train.values.mean(), train.values.std() / SPREAD
        self.ordered = None
        if 2 <= len(self.level_values) <= MAX_LEVELS:
            self.ordered = OrderedLevels(train.values, self.level_values, train.n_users)
            self.residuals = self.ordered.latents.copy()
        else:
            self.residuals = ((train.values - self.centre) / (self.unit or 1)).astype(np.float32)
        self._item_residuals, self._item_weights = np.empty((2, len(train)), np.float32)

        self.moments, self.drift, self.calendar = None, None, []
        if train.times is not None:
            self.moments = moments_of(train)
            self.drift = Drift(self.moments, by_user.shards())
            self.calendar = [GroupEffects(k) for k in calendar_keys(train.items, train.times)]

    def sweep(self, run_all: RunAll) -> None:
        run_all(partial(self._draw_items, *shard) for shard in self.item_shards)
        run_all(partial(self._draw_users, k) for k in range(len(self.user_shards)))
        run_all([self._draw_shared, self.users.draw_prior, self.items.draw_prior])

    def _draw_items(self, shard: slice, rng: np.random.Generator) -> None:
        rows = self.items.side.rows_of(shard)
        self._item_residuals[rows] = self.residuals.take(self.item_order[rows])
        self._item_weights[rows] = self.noise.weights.take(self.item_order[rows])
        self._draw_factors(
            self.items, self.users, shard, self._item_residuals, self._item_weights, rng
        )

    def _draw_users(self, index: int) -> None:
        shard, rng = self.user_shards[index]
        side, residuals, weights = self.users.side, self.residuals, self.noise.weights
        rows = side.rows_of(shard)
        residuals[rows] = self._item_residuals.take(self.user_order[rows])
        self._draw_factors(self.users, self.items, shard, residuals, weights, rng)
        if self.ordered:
            self.ordered.draw_shard(shard, side.starts_of(shard), residuals, weights, rng)
        if self.drift:
            self.drift.draw_shard(index, residuals, weights, rng)

    def _draw_factors(self, own, other, shard, residuals, weights, rng) -> None:  # type: ignore
        vectors = own.vectors[shard]
        draw_vectors(
            vectors, own.deviations[shard], own.precisions(shard), own.side.starts_of(shard),
            own.side.partners, other.vectors, residuals, weights,
            rng.standard_normal(vectors.shape, np.float32), RELAXATION,
        )  # fmt: skip

    def _draw_shared(self) -> None:
        if self.drift:
            self.drift.draw_sizes(self.residuals, self.rng)
        for effects in self.calendar:
            effects.draw(self.residuals, self.noise.weights, self.rng)
        if self.ordered:
            self.ordered.draw_prior(self.rng)
        self.noise.draw(self.residuals, self.rng)
