"""The paper's Q-table.

Each user's time-ordered training ratings are one episode. For the rating at position t, the state
is s = r_{t−2}, the action is a = r_{t−1}, the next state is a, and the reward is r_t − r̂_t:

    Q(s,a) ← Q(s,a) + α·[reward + γ·max Q(a,·) − Q(s,a)]

A missing predecessor is the level nearest μ + b_u. A cell's number is s·L + a for L levels.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Self

import numpy as np

from rlsvdpp.config.schema import QConfig
from rlsvdpp.corrections.base import Lesson, Shifts
from rlsvdpp.corrections.history import FittedBase, View
from rlsvdpp.corrections.levels import nearest_level
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.machine import require_memory
from rlsvdpp.runtime.simd import WIDTH, aligned_copy, aligned_zeros, larger, load, spread, store

_SETTINGS_PER_PASS = 128  # Their tables fit in the first-level cache.
_STEPS_AT_ONCE = 2**18


@dataclass(frozen=True)
class QTable:
    levels: Floats
    values: Floats
    """Shape (L·L, settings)."""
    spare_candidates: ClassVar[int] = 0  # All items get the same shift.

    def shifts(self, view: View) -> Shifts:
        return Shifts(self.cells(view, view.past.stop - 2, view.past.stop - 1), self.values)

    def cells(self, view: View, state_rows: Indices, action_rows: Indices) -> Codes:
        """The cells for these rows of the past; a row before the user's first is missing."""
        past = view.past
        usual = nearest_level(self.levels, view.base.usual_ratings[view.queries.users])
        state, action = (
            np.where(
                rows < past.first,
                usual,
                nearest_level(self.levels, past.values.take(rows, mode="clip")),
            )
            for rows in (state_rows, action_rows)
        )
        return state.astype(np.int32) * len(self.levels) + action

    def to_arrays(self) -> dict[str, Array]:
        return {"levels": self.levels, "values": self.values}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["levels"], arrays["values"].reshape(len(arrays["levels"]) ** 2, 1))


def settings_of(config: QConfig) -> list[tuple[float, float]]:
    """Each (α, γ), in the order of a table's settings."""
    return list(product(config.alpha, config.gamma))


def learn_q(lesson: Lesson, order: Codes | None = None) -> QTable:
    """`order` may rearrange each user's ratings."""
    steps = (*episodes(lesson.base, lesson.levels, order), lesson.base.rewards)
    values = q_learning(*steps, len(lesson.levels), lesson.q, lesson.on_step, order)
    return QTable(lesson.levels, values)


def episodes(base: FittedBase, levels: Floats, order: Codes | None = None) -> tuple[Array, Array]:
    """The state and the action of each training rating, as level numbers."""
    firsts = base.train.starts[:-1]
    usual = nearest_level(levels, base.usual_ratings[:-1])
    rated = nearest_level(levels, base.train.values)
    actions = np.roll(rated if order is None else rated[order], 1)
    actions[firsts] = usual
    states = np.roll(actions, 1)
    states[firsts] = usual
    return states, actions


def reward_table(base: FittedBase, levels: Floats) -> tuple[Floats, Indices]:
    """Each cell's mean reward (NaN where it is never visited) and visits, shaped (L, L)."""
    states, actions = episodes(base, levels)
    size = len(levels)
    cells = states.astype(np.intp) * size + actions
    visits = np.bincount(cells, minlength=size**2)
    means = np.bincount(cells, base.rewards, size**2) / np.where(visits, visits, np.nan)
    return means.reshape(size, size), visits.reshape(size, size)


def q_learning(
    states: Array,
    actions: Array,
    rewards: Floats,
    n_levels: int,
    config: QConfig,
    on_step: Callable[[int, int], None],
    order: Codes | None = None,
) -> Floats:
    """One table for each setting. The update is sequential in ratings, but not in settings.

    Step t's reward is rewards[order[t]], gathered a stretch at a time to hold no second copy.
    """
    settings = np.array(settings_of(config)).T
    n_settings = settings.shape[1]
    require_memory(8 * n_levels**2 * n_settings, "This α × γ grid", "Use fewer settings.")
    values = np.empty((n_levels**2, n_settings))
    for first in range(0, n_settings, _SETTINGS_PER_PASS):
        block = settings[:, first : first + _SETTINGS_PER_PASS]
        size = block.shape[1]
        table = aligned_zeros((n_levels**2, size))
        for _, start in product(range(config.passes), range(0, len(rewards), _STEPS_AT_ONCE)):
            steps = slice(start, start + _STEPS_AT_ONCE)
            stretch = rewards[steps if order is None else order[steps]]
            _update(states[steps], actions[steps], stretch, n_levels, aligned_copy(block), table)
            on_step(first + size, n_settings)
        values[:, first : first + size] = table[:, :size]
    return values


@kernel
def _update(
    states: Array, actions: Array, rewards: Floats, n_levels: int, settings: Floats, q: Floats
) -> None:
    for t in range(len(rewards)):
        cell, following = states[t] * n_levels + actions[t], actions[t] * n_levels
        reward = spread(rewards[t])
        for g in range(0, q.shape[1], WIDTH):
            best = load(q, following, g)
            for action in range(1, n_levels):
                best = larger(best, load(q, following + action, g))
            alpha, gamma, old = load(settings, 0, g), load(settings, 1, g), load(q, cell, g)
            store(q, cell, g, old + alpha * (reward + gamma * best - old))
