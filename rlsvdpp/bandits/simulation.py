"""Many seeded runs of several policies, as plain rows."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from rlsvdpp.bandits.arms import ArmSource, arm_source
from rlsvdpp.bandits.choosing import Policy
from rlsvdpp.bandits.loop import Batch
from rlsvdpp.bandits.policies import find_policy
from rlsvdpp.bandits.state import ARM, STEP, Round
from rlsvdpp.bandits.summary import Summary, lai_robbins_slope
from rlsvdpp.config import Config
from rlsvdpp.runtime.arrays import Array, Indices
from rlsvdpp.runtime.machine import core_count
from rlsvdpp.runtime.progress import Progress, silent
from rlsvdpp.runtime.seeds import random_stream

Rows = list[dict[str, Any]]

_CURVE_POINTS = 100
_ARMS_IN_A_BATCH = 2560  # Small enough to stay in a core's own cache.
_ARM_VISITS_IN_A_STRETCH = 2**22  # A fraction of a second, after which Ctrl-C is heard.
_STEPS_IN_A_TRACE_BLOCK = 2**15


@dataclass(frozen=True)
class Simulation:
    config: Config
    source: ArmSource
    results: Rows
    """Per policy: policy, regret, regret_low, regret_high, reward and best_arm_rate."""
    curves: Rows
    """Per policy and round, for at most 200 rounds: the regret and its interval."""
    first_run: Rows
    """Per policy and arm: title, probability, estimate, bonus, offered and accepted."""
    arm_names: list[str]
    """The first run's arms."""
    lai_robbins_slope: float | None
    """The asymptote is this × ln t. It exists only for fixed arms."""

    def trace(self, progress: Progress = silent) -> Iterator[tuple[str, int, Array]]:
        """Replay the first run, in blocks of (policy, first round, STEP records)."""
        settings = self.config.bandit
        rounds = min(_STEPS_IN_A_TRACE_BLOCK, _ARM_VISITS_IN_A_STRETCH // settings.n_arms)
        for policy in _policies(self.config):
            batch = next(_batches(self.config, self.source, [policy], runs=1))
            while (start := batch.done) < settings.T:
                steps = np.empty(rounds, STEP)
                yield policy.name, start + 1, steps[: batch.play(rounds, steps)]
                progress(f"Tracing {policy.name}", batch.done, settings.T)


def simulate(
    config: Config, data_dir: Path, progress: Progress = silent, jobs: int | None = None
) -> Simulation:
    """Run the config's `bandit` section. The result does not depend on `jobs`."""
    settings, policies = config.bandit, _policies(config)
    source = arm_source(config, data_dir, progress)
    names = source.names(source.draw(random_stream(config.seed, "arms"), 1)[1])
    marks = _marks(settings.T)
    summaries = {policy.name: Summary(len(marks)) for policy in policies}
    first_run: Rows = []
    batches = _batches(config, source, policies, settings.n_runs)
    total = settings.T * settings.n_runs * len(policies)
    for batch in _played(batches, total, progress, min(jobs or core_count(), core_count())):
        summary = summaries[batch.policy.name]
        if summary.runs == 0:
            first_run += _first_run_rows(batch, names, source.titles or {})
        summary.add(batch)
    results = [
        {
            "policy": name,
            **summary.regret_at(-1),
            "reward": summary.wins / summary.runs,
            "best_arm_rate": summary.best_pulls / (summary.runs * settings.T),
        }
        for name, summary in summaries.items()
    ]
    curves = [
        {"policy": name, "round": t, **summary.regret_at(mark)}
        for name, summary in summaries.items()
        for mark, t in enumerate(marks.tolist())
    ]
    fixed = source.pool if source.is_fixed else None
    slope = None if fixed is None else lai_robbins_slope(fixed)
    return Simulation(config, source, results, curves, first_run, names, slope)


def _policies(config: Config) -> list[Policy]:
    return list(dict.fromkeys(map(find_policy, config.bandit.policy)))


def _marks(rounds: int) -> Indices:
    """The rounds of a regret curve, spread for both linear and logarithmic axes."""
    spreads = [space(1, rounds, _CURVE_POINTS).round() for space in (np.linspace, np.geomspace)]
    return np.array(sorted({*np.concatenate(spreads).tolist()}), np.int64)


def _batches(
    config: Config, source: ArmSource, policies: list[Policy], runs: int
) -> Iterator[Batch]:
    """Every policy gets the same arms and keys. Sizes ignore the cores, so sums keep one order."""
    arm_stream, key_stream = (random_stream(config.seed, name) for name in ("arms", "luck"))
    marks = _marks(config.bandit.T)
    size = max(1, min(_ARMS_IN_A_BATCH // source.n_arms, runs // 16))
    for first in range(0, runs, size):
        count = min(size, runs - first)
        probabilities = source.draw(arm_stream, count)[0]
        keys = key_stream.integers(2**64, size=(count, 2), dtype=np.uint64)
        for policy in policies:
            yield Batch(policy, config.bandit, probabilities, keys, marks)


def _played(batches: Iterator[Batch], total: int, progress: Progress, jobs: int) -> Iterator[Batch]:
    """The batches in their own order, each played to the end on one of `jobs` threads."""
    stop, lock, done = threading.Event(), threading.Lock(), 0

    def finish(batch: Batch) -> Batch:
        nonlocal done
        while not stop.is_set() and (
            rounds := batch.play(_ARM_VISITS_IN_A_STRETCH // batch.arms.size)
        ):
            with lock:
                done += rounds * len(batch.runs)
                progress("Simulating", done, total)
        return batch

    pending: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(jobs) as threads:
        try:
            for batch in batches:
                batch.play(0)  # Compiles on this thread, which Ctrl-C can interrupt.
                pending.append(threads.submit(finish, batch))
                if len(pending) > 4 * jobs:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            stop.set()


def _first_run_rows(batch: Batch, names: list[str], titles: dict[str, str]) -> Rows:
    settings, rows = batch.settings, []
    log_t = math.log(settings.T)
    end = Round(settings.T, log_t, math.sqrt(settings.exploration * log_t), settings.epsilon)
    for name, values in zip(names, batch.arms[0].tolist(), strict=True):
        arm = SimpleNamespace(**dict(zip(ARM.names or (), values, strict=True)))
        bonus = batch.policy.bonus(arm, end)
        rows.append(
            {
                "policy": batch.policy.name,
                "arm": name,
                "title": titles.get(name),
                "probability": arm.probability,
                "estimate": arm.estimate if arm.pulls else None,
                "bonus": bonus if math.isfinite(bonus) else None,
                "offered": arm.pulls,
                "accepted": arm.wins,
            }
        )
    return rows
