"""The simulation loop, compiled once for each policy that is used."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np

from rlsvdpp.bandits.choosing import Policy
from rlsvdpp.bandits.luck import reward_luck, start_round
from rlsvdpp.bandits.state import ARM, RUN, STEP, Round
from rlsvdpp.config.bandit import BanditConfig
from rlsvdpp.runtime.arrays import Array, Floats, Indices
from rlsvdpp.runtime.compiled import kernel

_NO_STEPS = np.empty(0, STEP)


@cache
def _compiled_loop(policy: Policy) -> Callable[..., None]:
    choose, bonus, estimate = policy.choose, policy.bonus, policy.estimate

    def play(
        all_arms: Array,
        runs: Array,
        done: int,
        until: int,
        exploration: float,
        epsilon: float,
        marks: Indices,
        regrets: Floats,
        steps: Array,
    ) -> None:
        mark = 0
        while marks[mark] <= done and done < until:
            mark += 1
        for t in range(done + 1, until + 1):
            log_t = math.log(t)
            now = Round(t, log_t, math.sqrt(exploration * log_t), epsilon)
            # Runs take turns, so that the processor overlaps their independent work.
            for row in range(len(runs)):
                run = runs[row]
                start_round(run, t)
                run.last = choose(all_arms[row], run, now)
            for row in range(len(runs)):
                run = runs[row]
                arm = all_arms[row, run.last]
                reward = int(reward_luck(run, run.last, arm.pulls) < arm.probability)
                run.regret += arm.gap
                if len(steps):
                    step = steps[t - done - 1]
                    step.arm, step.estimate, step.bonus = run.last, arm.estimate, bonus(arm, now)
                    step.reward, step.regret = reward, run.regret
                arm.pulls += 1
                arm.wins += reward
                arm.estimate = estimate(arm, reward, t)
                arm.width = 1 / math.sqrt(arm.pulls)
            if t == marks[mark]:
                for row in range(len(runs)):
                    regrets[mark, row] = runs[row].regret
                mark += 1

    # Numba's cache goes by the function's name and watches only this file. With the sources in
    # the name, each policy has an entry of its own, and an edited policy is compiled afresh.
    sources = {*Path(__file__).parent.glob("*.py"), Path(inspect.getfile(choose))}
    digest = crc32(b"".join(path.read_bytes() for path in sorted(sources)))
    play.__qualname__ = f"play_{choose.__name__}_{digest:08x}"
    return kernel(play)


class Batch:
    """Some runs of one policy, played a stretch of rounds at a time.

    `probabilities` is (runs, N) and `keys` is (runs, 2). `regrets[k]` holds each run's regret
    after round marks[k]; the marks rise to T.
    """

    def __init__(
        self,
        policy: Policy,
        settings: BanditConfig,
        probabilities: Floats,
        keys: Array,
        marks: Indices,
    ) -> None:
        self.policy, self.settings, self.marks = policy, settings, marks
        self.arms = np.zeros(probabilities.shape, ARM)
        self.arms["probability"] = probabilities
        self.arms["gap"] = probabilities.max(axis=1, keepdims=True) - probabilities
        self.runs = np.zeros(len(keys), RUN)
        self.runs["reward_key"], self.runs["choice_key"] = keys.T
        self.regrets = np.zeros((len(marks), len(keys)))
        self.done = 0

    def play(self, rounds: int, steps: Array = _NO_STEPS) -> int:
        """Play up to `rounds` more, and say how many. A batch of one run can log into `steps`."""
        settings, start = self.settings, self.done
        self.done = min(start + rounds, settings.T)
        _compiled_loop(self.policy)(
            self.arms,
            self.runs,
            start,
            self.done,
            float(settings.exploration),
            float(settings.epsilon),
            self.marks,
            self.regrets,
            steps,
        )
        return self.done - start
