"""Policies on held-out users: settings are chosen on validation users, and scored on test users."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
from msgspec import Struct

from rlsvdpp.bandits.population import LIKED, Population, Prior
from rlsvdpp.bandits.summary import margin
from rlsvdpp.bandits.user_policies import Plugin, Popular, Setting
from rlsvdpp.config.bandit import BanditConfig
from rlsvdpp.runtime.arrays import Array, Indices
from rlsvdpp.runtime.machine import core_count
from rlsvdpp.runtime.plugins import blamed_on
from rlsvdpp.runtime.seeds import random_stream

_NOISES = (0.2, 1.0, 5.0)
_USERS_IN_A_BLOCK = 32


class UserResult(Struct, frozen=True):
    policy: str
    reward: float
    reward_low: float
    reward_high: float
    gain: float
    """Over `popular`, on the same users."""
    gain_low: float
    gain_high: float
    exploring: float | None
    """The gain over the same model when it always shows its best guess."""
    exploring_low: float | None
    exploring_high: float | None
    exploration: float | None
    noise: float | None
    validation_reward: float


class RewardPoint(Struct, frozen=True):
    policy: str
    round: int
    reward: float
    reward_low: float
    reward_high: float


def serve(
    world: Population,
    prior: Prior,
    users: Indices,
    jobs: int | None,
    policy: type[Popular],
    setting: Setting,
) -> Array:
    """Each user's likes so far after each pick, shape (users, picks)."""
    picks = prior.picks

    def serve_block(first: int) -> Array:
        block = users[first : first + _USERS_IN_A_BLOCK]
        player = policy(prior, len(block), setting, random_stream(world.seed, block[0]))
        answers, rows = world.answers[block][:, player.items].toarray(), np.arange(len(block))
        barred, likes = np.zeros(answers.shape, np.float32), np.zeros((len(block), picks), int)
        for pick in range(picks):
            shown = (player.scores() + barred).argmax(axis=1)
            barred[rows, shown], likes[:, pick] = -np.inf, answers[rows, shown] >= LIKED
            player.learn(shown, answers[rows, shown])
        world.progress("Serving new users", first + len(block), len(users))
        return likes.cumsum(axis=1)

    firsts = range(0, len(users), _USERS_IN_A_BLOCK)
    if issubclass(policy, Plugin):
        with blamed_on(f"The policy {policy.name}"):
            return np.concatenate([*map(serve_block, firsts)])
    head = serve_block(0)  # Fills the prior's caches before threads share them.
    with ThreadPoolExecutor(min(jobs or core_count(), core_count())) as threads:
        return np.concatenate([head, *threads.map(serve_block, firsts[1:])])


def compare(
    world: Population,
    settings: BanditConfig,
    policies: Mapping[str, type[Popular]],
    jobs: int | None = None,
) -> tuple[list[UserResult], list[RewardPoint]]:
    chosen = _validated(world, settings, policies, jobs)
    prior = world.prior(np.append(world.train, world.validation), settings.rounds, settings.pool)
    test: Callable[..., Array] = cache(partial(serve, world, prior, world.test, jobs))
    results, curves = [], []
    for name, policy in policies.items():
        (best, validated), likes = chosen[name], test(policy, chosen[name][0])
        exploring: tuple[Any, Any, Any] = (None, None, None)
        if best.exploration:
            exploring = _mean((likes - test(policy, Setting(0.0, best.noise)))[:, -1])
        reward, gain = _mean(likes[:, -1]), _mean((likes - test(Popular, Setting()))[:, -1])
        tuning = best.exploration, best.noise, validated
        results.append(UserResult(name, *reward, *gain, *exploring, *tuning))
        curves += [RewardPoint(name, t, *_mean(so_far)) for t, so_far in enumerate(likes.T, 1)]
    return results, curves


def _validated(
    world: Population,
    settings: BanditConfig,
    policies: Mapping[str, type[Popular]],
    jobs: int | None,
) -> dict[str, tuple[Setting, float]]:
    """Each policy's best setting and its reward: the noise first, and then the exploration."""
    prior = world.prior(world.train, settings.rounds, settings.pool)

    @cache
    def reward(name: str, setting: Setting) -> float:
        likes = serve(world, prior, world.validation, jobs, policies[name], setting)
        return float(likes[:, -1].mean())

    chosen = {}
    for name, policy in policies.items():
        best, score, given = Setting(), partial(reward, name), settings.exploration
        if policy.explorations:
            alphas = policy.explorations if given is None else (given,)
            noises = _NOISES if settings.noise is None else (settings.noise,)
            best, *noisier = (Setting(alphas[0], noise) for noise in noises)
            while noisier and score(noisier[0]) > score(best):
                best = noisier.pop(0)
            best = max([Setting(alpha, best.noise) for alpha in alphas], key=score)
        chosen[name] = best, score(best)
    return chosen


def _mean(values: Array) -> tuple[float, float, float]:
    """With its 95% interval over users."""
    mean, half = float(values.mean()), margin(values.var(ddof=1), len(values)) or 0.0
    return mean, mean - half, mean + half
