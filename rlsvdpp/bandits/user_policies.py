"""Policies for new users. Each serves a block of B users at once, from a pool of N items."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from rlsvdpp.bandits.plugins import Agent, look_up
from rlsvdpp.bandits.population import LIKED, Prior
from rlsvdpp.runtime.arrays import Array, Indices
from rlsvdpp.runtime.errors import InputError


class Setting(NamedTuple):
    exploration: float | None = None
    """α, in standard deviations of the posterior."""
    noise: float | None = None


class Popular:
    """The most liked items in turn. The other policies start from it."""

    explorations: ClassVar[tuple[float, ...]] = ()
    """Those that validation users choose from."""

    def __init__(self, prior: Prior, users: int, setting: Setting, rng: Generator) -> None:
        self.prior, self.items, self.rows, self.rng = prior, prior.items, np.arange(users), rng
        self.alpha, self.noise = setting.exploration or 0, (setting.noise or 1) * prior.variance
        self.mean: Array = np.tile(prior.popularity.astype(np.float32), (users, 1))
        self.start()

    def start(self) -> None:
        pass

    def scores(self) -> Array:
        """Shape (B, N). The best item that a user has not seen is shown."""
        return self.mean

    def learn(self, shown: Indices, answers: Array) -> None:
        pass


class Random(Popular):
    def start(self) -> None:
        """It picks from the whole catalogue, but holds only the items that it will show."""
        size, picks = self.prior.n_catalogue, self.prior.picks
        drawn = [self.rng.choice(size, picks, replace=False) for _ in self.rows]
        self.items, places = np.unique(drawn, return_inverse=True)
        self.mean = np.zeros((len(self.rows), len(self.items)), np.float32)
        self.mean[self.rows[:, None], places] = np.arange(picks, 0, -1)


class _Bayesian(Popular):
    """A mean and a variance for each like, which a rank-one update follows."""

    variance: Array

    def scores(self) -> Array:
        return self.mean + self.alpha * np.sqrt(self.variance.clip(0)) if self.alpha else self.mean

    def update(self, covariance: Array, surprise: Array) -> None:
        """The likes' covariance with an answer, and its error; both over its standard deviation."""
        self.mean += covariance * surprise.astype(np.float32)[:, None]
        if self.alpha:
            self.variance -= covariance * covariance


class LinUcb(_Bayesian):
    """x·θ + α √(xᵀ P x), for ridge regression's θ and P."""

    explorations = (0.1, 0.3, 1.0)

    def start(self) -> None:
        self.x, users = self.prior.features, len(self.rows)
        self.root = np.tile(np.eye(self.x.shape[1]), (users, 1, 1))  # P = root · rootᵀ
        self.variance = np.tile((self.x**2).sum(axis=1), (users, 1))

    def learn(self, shown: Indices, answers: Array) -> None:
        """Potter's update, under which rounding cannot make P indefinite."""
        along = np.vecmat(self.x[shown], self.root)
        spread = np.sqrt(np.vecdot(along, along) + self.noise)
        gain = np.matvec(self.root, along) / spread[:, None]
        self.root -= (gain / (spread[:, None] + self.noise**0.5))[:, :, None] * along[:, None]
        error: Array = (answers >= LIKED) - self.mean[self.rows, shown]
        self.update(gain.astype(np.float32) @ self.x.T, error / spread)


class LinearThompson(LinUcb):
    """x·θ, for a draw from N(θ, α² P)."""

    def scores(self) -> Array:
        draw = self.alpha * np.matvec(self.root, self.rng.standard_normal(self.root.shape[:2]))
        return self.mean + draw.astype(np.float32) @ self.x.T


class GaussianPosterior(_Bayesian):
    """The known users' signals as one Gaussian, conditioned on all that this user has answered."""

    explorations: ClassVar[tuple[float, ...]] = (0.0, 0.3)

    def start(self) -> None:
        (users, size), most = self.mean.shape, self.prior.picks * len(self.prior.signals)
        self.variance = np.tile(self.prior.covariance.diagonal()[:size], (users, 1))
        self.count = 0
        self.observed = np.zeros((users, most), np.int64)
        # With L Lᵀ = cov(observed): L⁻¹, L⁻¹ errors and L⁻¹ cov(observed, likes).
        self.inverse = np.zeros((users, most, most), np.float32)
        self.surprises = np.zeros((users, most), np.float32)
        self.covariances = np.empty((users, most, size), np.float32)

    def learn(self, shown: Indices, answers: Array) -> None:
        prior, size = self.prior, len(self.items)
        for position, signal in enumerate(prior.signals):
            k, new = self.count, shown + position * size
            inverse = self.inverse[:, :k, :k]
            along = np.matvec(inverse, prior.covariance[new[:, None], self.observed[:, :k]])
            spread = np.sqrt(prior.covariance[new, new] - np.vecdot(along, along) + self.noise)
            error = signal[answers] - prior.means[new] - np.vecdot(along, self.surprises[:, :k])
            left = prior.covariance[new, :size] - np.vecmat(along, self.covariances[:, :k])
            self.inverse[:, k, :k] = -np.vecmat(along, inverse) / spread[:, None]
            self.inverse[:, k, k], self.surprises[:, k] = 1 / spread, error / spread
            self.covariances[:, k], self.observed[:, k] = left / spread[:, None], new
            self.update(self.covariances[:, k], self.surprises[:, k])
            self.count += 1


class LocalGaussian(GaussianPosterior):
    """The same, plus half of what it gets wrong for the known users who answered most alike.

    A known user weighs exp(−distance), summed over the picks so far. The Gaussian is linear, so its
    mean error over them is its error for their mean.
    """

    explorations = (0.0,)
    _PLACES = np.array([0, 0.6, 0.9, 1.1], np.float32)  # Of the four answers, on one line.
    _PICKS_BETWEEN_LOOKS = 4

    def start(self) -> None:
        super().start()
        self.distances = np.zeros((len(self.rows), self.prior.neighbours[0].shape[1]), np.float32)
        self.errors = np.zeros_like(self.mean)

    def scores(self) -> Array:
        return super().scores() + self.errors / 2

    def learn(self, shown: Indices, answers: Array) -> None:
        super().learn(shown, answers)
        prior, size, k = self.prior, len(self.items), self.count
        by_item, observed = prior.neighbours
        known = by_item[shown].tocoo()
        own = self._PLACES[answers[known.row]]  # Its distance from "unrated" is common to all.
        self.distances[known.row, known.col] += abs(self._PLACES[known.data] - own) - own
        if k % (self._PICKS_BETWEEN_LOOKS * len(prior.signals)) == 0:
            excess = self.distances - self.distances.min(axis=1, keepdims=True)
            weights = np.exp(-excess.clip(max=50))  # Smaller ones would be denormal, and slow.
            shift = weights @ observed / weights.sum(axis=1, keepdims=True) - prior.means
            seen = np.take_along_axis(shift, self.observed[:, :k], 1).astype(np.float32)
            explained = np.vecmat(np.matvec(self.inverse[:, :k, :k], seen), self.covariances[:, :k])
            self.errors = shift[:, :size].astype(np.float32, order="C") - explained


class Plugin(Popular):
    """A run of the user's policy for each new user. A subclass gives `name` and `code`."""

    name: ClassVar[str]
    code: ClassVar[Any]

    def start(self) -> None:
        features = self.prior.features
        fields = [(name, float) for name in ("pulls", "wins", "estimate", "popularity")]
        self.arms = np.zeros(self.mean.shape, [*fields, ("features", "f4", features.shape[1:])])
        self.arms["popularity"], self.arms["features"] = self.prior.popularity, features
        self.agents = [Agent(self.name, type(self).code, arms, self.rng) for arms in self.arms]
        self.t = 0

    def scores(self) -> Array:
        self.t += 1
        chosen = [agent.choose(self.t) for agent in self.agents]
        if self.arms["pulls"][self.rows, chosen].any():
            raise InputError(
                f"The policy {self.name} showed a user the same item again in round {self.t}. "
                "Choose an arm whose pulls are 0."
            )
        return np.equal.outer(chosen, np.arange(len(self.items))).astype(np.float32)

    def learn(self, shown: Indices, answers: Array) -> None:
        self.arms["pulls"][self.rows, shown] = 1
        for field in ("wins", "estimate"):
            self.arms[field][self.rows, shown] = answers >= LIKED
        for agent, arm, answer in zip(self.agents, shown.tolist(), answers.tolist(), strict=True):
            if agent.update:
                agent.update(arm, int(answer >= LIKED))


USER_POLICIES: dict[str, type[Popular]] = {
    "local-gaussian": LocalGaussian,
    "gaussian-posterior": GaussianPosterior,
    "linucb": LinUcb,
    "linear-thompson": LinearThompson,
    "popular": Popular,
    "random": Random,
}


def find_user_policy(name: str, plugins: Mapping[str, Any]) -> tuple[str, type[Popular]]:
    name, code = look_up(name, USER_POLICIES, plugins)
    if code is None:
        return name, USER_POLICIES[name]
    return name, type(name, (Plugin,), {"name": name, "code": inspect.unwrap(code)})
