"""The one loop, compiled for each policy and kind of world that is used."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Generic, TypeVar

import numba
import numpy as np

from rlsvdpp.bandits.choosing import Policy
from rlsvdpp.bandits.feedback import count, deliver, heard_by, outcome
from rlsvdpp.bandits.plugins import Agent, BadArmError, as_written
from rlsvdpp.bandits.rng import start_round
from rlsvdpp.bandits.state import ARM, RUN, STEP, Rules, round_at
from rlsvdpp.bandits.worlds import Coins, Rows, change_coins, next_match, toss
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import core_count
from rlsvdpp.runtime.plugins import blamed_on
from rlsvdpp.runtime.progress import Progress

ARM_VISITS_IN_A_STRETCH = 2**22  # A fraction of a second, after which Ctrl-C is heard.
_NO_STEPS = np.empty(0, STEP)
World = TypeVar("World", Coins, Rows)


@lru_cache(128)
def _compiled_loop(
    choose: Callable, bonus: Callable, estimate: Callable, replays: bool, queued: bool, moves: bool
) -> Callable[..., int]:
    """The flags are constants to Numba, so the plain world pays for no other."""
    respond: Callable = next_match if replays else toss
    is_plugin, name = numba.extending.is_jitted(choose), choose.__name__

    def play(
        all_arms: Array,
        runs: Array,
        queues: Codes,
        rules: Rules,
        rng: np.random.Generator | None,
        world: Coins,
        done: int,
        until: int,
        marks: Indices,
        regrets: Floats,
        steps: Array,
    ) -> int:
        mark = 0
        while marks[mark] <= done and done < until:
            mark += 1
        for t in range(done + 1, until + 1):
            now = round_at(t, rules)
            # Runs take turns, so that the processor overlaps their independent work.
            for row in range(len(runs)):
                run = runs[row]
                if is_plugin:
                    run.last = chosen = choose(all_arms[row], rng, t)
                    if run.last != chosen or not 0 <= chosen < all_arms.shape[1]:
                        raise BadArmError(name, chosen, t, all_arms.shape[1])
                else:
                    start_round(run, t)
                    run.last = choose(all_arms[row], run, now)
            for row in range(len(runs)):
                run = runs[row]
                arm, reward = all_arms[row, np.uint64(run.last)], respond(world, row, run)
                if replays and reward < 0:
                    return t - 1
                if len(steps):
                    step = steps[t - done - 1]
                    step.arm, step.estimate, step.bonus = run.last, arm.estimate, bonus(arm, now)
                    step.reward, step.regret = reward, run.regret
                if queued:
                    queues[row, t % queues.shape[1]] = 2 * run.last + reward
                    deliver(all_arms[row], queues[row], t, rules, estimate)
                else:
                    count(arm, 1, reward, t, estimate)
                if moves:
                    change_coins(world, row, run, all_arms[row], t)
            if t == marks[mark]:
                for row in range(len(runs)):
                    regrets[mark, row] = runs[row].regret
                mark += 1
        return until

    if is_plugin:  # Never cached: nothing tells when the code that it calls has changed.
        return numba.njit(error_model="numpy")(play)
    return kernel(play)


class Batch(Generic[World]):
    """Some runs of one policy in one world, played a stretch of rounds at a time.

    `keys` is (runs, 2). `regrets[k]` holds each run's regret after round marks[k]; the marks rise
    to the last round. The runs of a compiled plug-in share the first one's generator.
    """

    def __init__(
        self, policy: Policy, rules: Rules, world: World, n_arms: int, keys: Array, marks: Indices
    ) -> None:
        self.policy, self.rules, self.marks = policy, rules, marks
        self.world: World = world
        self.done, self.last_round = 0, int(marks[-1])
        self.arms = np.zeros((len(keys), n_arms), ARM)
        self.runs = np.zeros(len(keys), RUN)
        self.runs["reward_key"], self.runs["choice_key"] = keys.T
        self.regrets = np.zeros((len(marks), len(keys)))
        self.queues = np.zeros((len(keys), min(rules.lag, self.last_round)), np.int32)
        self.rng, self.agents = None, []
        if policy.choose is as_written:
            with blamed_on(f"The policy {policy.name}"):
                for arms, key in zip(self.arms, keys[:, 1], strict=True):
                    rng = np.random.default_rng(key)
                    self.agents.append(Agent(policy.name, policy.plugin, arms, rng))
        elif policy.plugin:
            self.rng = np.random.default_rng(keys[0, 1])
        queued = rules.lag > 1 or rules.discount < 1 or bool(self.agents)
        moves = isinstance(world, Coins) and world.change > 0
        self._loop = _compiled_loop(
            policy.choose, policy.bonus, policy.estimate, isinstance(world, Rows), queued, moves
        )

    def play(self, rounds: int, steps: Array = _NO_STEPS) -> int:
        """Play up to `rounds` more, and say how many. A batch of one run can log into `steps`."""
        start, until = self.done, min(self.done + rounds, self.last_round)
        if not self.policy.plugin:
            self._play(until, steps)
            return self.done - start
        with blamed_on(f"The policy {self.policy.name}"):
            try:
                (self._play_agents if self.agents else self._play)(until, steps)
            except numba.core.errors.NumbaError as error:
                raise InputError(
                    f"Numba cannot compile the policy {self.policy.name} as a function of (arms, "
                    "rng, t) that returns one arm. Without its decorator, it runs as plain Python."
                ) from error
        return self.done - start

    def _play(self, until: int, steps: Array) -> None:
        state = self.arms, self.runs, self.queues, self.rules, self.rng, self.world
        self.done = self._loop(*state, self.done, until, self.marks, self.regrets, steps)
        if self.done < until:  # The log has run out.
            self.last_round = self.done

    def _play_agents(self, until: int, steps: Array) -> None:
        for step, t in enumerate(range(self.done + 1, until + 1)):
            self.runs["last"] = [agent.choose(t) for agent in self.agents]
            self._play(t, steps[step:])
            if self.done < t:
                return
            for agent, queue in zip(self.agents, self.queues, strict=True):
                if agent.update:
                    for then in range(heard_by(t - 1, self.rules) + 1, heard_by(t, self.rules) + 1):
                        arm, reward = outcome(queue, then)
                        if then > agent.arms.born[arm]:
                            agent.update(int(arm), int(reward))


def played(
    batches: Iterable[Batch], label: str, total: int, progress: Progress, jobs: int | None
) -> Iterator[Batch]:
    """The batches in their own order, each played to the end on one of `jobs` threads."""
    stop, lock, done = threading.Event(), threading.Lock(), 0

    def finish(batch: Batch) -> Batch:
        nonlocal done
        stretch = 64 if batch.agents else 1 + ARM_VISITS_IN_A_STRETCH // batch.arms.size
        while batch.done < batch.last_round and not stop.is_set():
            rounds = batch.play(stretch)
            with lock:
                done += rounds * len(batch.runs)
                progress(label, done, total)
        return batch

    pending: deque[Callable[[], Batch]] = deque()
    jobs, compiled = min(jobs or core_count(), core_count()), set()
    with ThreadPoolExecutor(jobs) as threads:
        try:
            for batch in batches:
                if batch.policy.name not in compiled:
                    batch.play(0)  # Compiles on this thread, which Ctrl-C can interrupt.
                    compiled.add(batch.policy.name)
                # A user's code need not be safe on several threads, so it stays on this one.
                job = partial(finish, batch)
                pending.append(job if batch.policy.plugin else threads.submit(job).result)
                if len(pending) > 4 * jobs:
                    yield pending.popleft()()
            yield from (job() for job in pending)
        finally:
            stop.set()
