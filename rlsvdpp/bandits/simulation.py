"""Many seeded runs of several policies on arms whose probabilities are known."""

import math
from collections import namedtuple
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from msgspec import Struct

from rlsvdpp.bandits.arms import ArmSource
from rlsvdpp.bandits.choosing import Policy
from rlsvdpp.bandits.loop import ARM_VISITS_IN_A_STRETCH, Batch, played
from rlsvdpp.bandits.plugins import as_written
from rlsvdpp.bandits.state import ARM, STEP, Arm, round_at
from rlsvdpp.bandits.summary import Summary, lai_robbins_slope
from rlsvdpp.bandits.worlds import coins_of
from rlsvdpp.config import Config
from rlsvdpp.config.bandit import BanditConfig
from rlsvdpp.runtime.arrays import Array, Indices
from rlsvdpp.runtime.progress import Progress, silent
from rlsvdpp.runtime.seeds import random_stream

_CURVE_POINTS = 100
_ARMS_IN_A_BATCH = 2560  # Small enough to stay in a core's own cache.
_QUEUED_IN_A_BATCH = 2**22
_STEPS_IN_A_TRACE_BLOCK = 2**15
_Arm = namedtuple("_Arm", ARM.names or ())  # type: ignore[misc]


class Result(Struct, frozen=True):
    policy: str
    regret: float
    regret_low: float | None
    regret_high: float | None
    reward: float
    best_arm_rate: float


class RegretPoint(Struct, frozen=True):
    policy: str
    round: int
    regret: float
    regret_low: float | None
    regret_high: float | None


class ArmResult(Struct, frozen=True):
    """An arm at the end of a run. Its counts include those of the arms that it replaced."""

    policy: str
    arm: str
    title: str | None
    probability: float
    estimate: float | None
    bonus: float | None
    offered: int
    accepted: int


@dataclass(frozen=True)
class Simulation:
    config: Config
    source: ArmSource
    policies: Sequence[Policy]
    results: list[Result]
    curves: list[RegretPoint]
    """At most 200 rounds for each policy."""
    first_run: list[ArmResult]
    lai_robbins_slope: float | None
    """The asymptote is this × ln t. It exists only for arms that are fixed."""

    def trace(self, progress: Progress = silent) -> Iterator[tuple[str, int, Array]]:
        """Play the first run again, in blocks of (policy, first round, STEP records)."""
        settings = self.config.bandit
        rounds = min(_STEPS_IN_A_TRACE_BLOCK, ARM_VISITS_IN_A_STRETCH // settings.n_arms)
        for policy in self.policies:
            batch = next(batches(self.config.seed, settings, self.source, [policy], runs=1))
            while (start := batch.done) < settings.rounds:
                steps = np.empty(rounds, STEP)
                yield policy.name, start + 1, steps[: batch.play(rounds, steps)]
                progress(f"Tracing {policy.name}", batch.done, settings.rounds)


def simulate(
    config: Config,
    source: ArmSource,
    policies: Sequence[Policy],
    progress: Progress = silent,
    jobs: int | None = None,
) -> Simulation:
    """Run the config's `bandit` section. The result does not depend on `jobs`."""
    settings = config.bandit
    names = source.names(source.draw(random_stream(config.seed, "arms"), 1)[1])
    marks = _marks(settings.rounds)
    summaries = {policy.name: Summary(len(marks)) for policy in policies}
    first_run: list[ArmResult] = []
    total = settings.rounds * settings.n_runs * len(policies)
    waiting = batches(config.seed, settings, source, policies, settings.n_runs)
    for batch in played(waiting, "Simulating", total, progress, jobs):
        summary = summaries[batch.policy.name]
        if summary.runs == 0:
            first_run += _arm_results(batch, names, source.titles or {})
        summary.add(batch)
    results = [
        Result(name, *s.regret_at(-1), s.wins / s.runs, s.best_offers / (s.runs * settings.rounds))
        for name, s in summaries.items()
    ]
    curves = [
        RegretPoint(name, t, *summary.regret_at(mark))
        for name, summary in summaries.items()
        for mark, t in enumerate(marks.tolist())
    ]
    fixed = source.pool if source.is_fixed and not (settings.drift or settings.lifetime) else None
    slope = None if fixed is None else lai_robbins_slope(fixed)
    return Simulation(config, source, policies, results, curves, first_run, slope)


@lru_cache(1)
def _marks(rounds: int) -> Indices:
    """The rounds of a regret curve, spread for both linear and logarithmic axes."""
    spreads = [space(1, rounds, _CURVE_POINTS).round() for space in (np.linspace, np.geomspace)]
    return np.array(sorted({*np.concatenate(spreads).tolist()}), np.int64)


def batches(
    seed: int, settings: BanditConfig, source: ArmSource, policies: Sequence[Policy], runs: int
) -> Iterator[Batch]:
    """Every policy gets the same arms and keys. Sizes ignore the cores, so sums keep one order."""
    # A stream's name is part of its seed: another name would change every result.
    arm_stream, key_stream = (random_stream(seed, name) for name in ("arms", "luck"))
    marks = _marks(settings.rounds)
    size = max(1, min(_ARMS_IN_A_BATCH // source.n_arms, runs // 16))
    for first in range(0, runs, size):
        count = min(size, runs - first)
        probabilities = source.draw(arm_stream, count)[0]
        keys = key_stream.integers(2**64, size=(count, 2), dtype=np.uint64)
        for policy in policies:
            rules = policy.rules(settings)
            room = _QUEUED_IN_A_BATCH // min(rules.lag, settings.rounds)
            # A compiled plug-in has one generator, and so one run, in a batch.
            step = 1 if policy.plugin and policy.choose is not as_written else room
            for part in (slice(k, k + step) for k in range(0, count, step)):
                world = coins_of(probabilities[part], settings, source.pool)
                yield Batch(policy, rules, world, source.n_arms, keys[part], marks)


def _arm_results(batch: Batch, names: list[str], titles: dict[str, str]) -> Iterator[ArmResult]:
    policy, end = batch.policy, round_at(batch.done, batch.rules)
    arms: Iterator[Arm] = map(_Arm._make, batch.arms[0].tolist())
    coins = batch.world.coins[0].tolist()
    for name, arm, (probability, _, offered, accepted) in zip(names, arms, coins, strict=True):
        estimate, bonus = arm.estimate if arm.pulls else None, policy.bonus(arm, end)
        shown = bonus if math.isfinite(bonus) else None
        yield ArmResult(
            policy.name, name, titles.get(name), probability, estimate, shown, offered, accepted
        )
