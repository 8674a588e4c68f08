"""The paper's Q-table.

Each user's time-ordered training ratings are one episode. For the rating at position t, the state
is s = r_{t−2}, the action is a = r_{t−1}, the next state is a, and the reward is r_t − r̂_t:

    Q(s,a) ← Q(s,a) + α·[reward + γ·max Q(a,·) − Q(s,a)]

A missing predecessor is the level nearest μ + b_u. A cell's number is s·L + a for L levels.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta

from rlsvdpp.corrections.contract import Correction, CorrectionContext, Offsets
from rlsvdpp.corrections.levels import BINS, MAX_LEVELS, nearest_level, rating_levels
from rlsvdpp.corrections.view import View
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.contract import Params
from rlsvdpp.models.fitted import Fitted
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
    shifts_items_alike: ClassVar[bool] = True

    def offsets(self, view: View) -> Offsets:
        stop = view.history.stop
        return Offsets(self.cells(view, stop - 2, stop - 1), self.values)

    def cells(self, view: View, state_rows: Indices, action_rows: Indices) -> Codes:
        """The cells for these rows of the history; a row before the user's first is missing."""
        past = view.history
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


class QSettings(Correction):
    """What Q-learning shares with its control."""

    alpha: Annotated[float, Meta(ge=0, le=1)]
    gamma: Annotated[float, Meta(ge=0, lt=1)]
    passes: Annotated[int, Meta(ge=1, le=1000)] = 1
    max_levels: Annotated[int, Meta(ge=2, le=128)] = MAX_LEVELS
    bins: Annotated[int, Meta(ge=2, le=128)] = BINS

    usual_space: ClassVar[Params] = {
        "alpha": (3e-6, 3e-5, 3e-4, 3e-3, 1e-2),
        "gamma": (0.0, 0.4, 0.5, 0.6),
    }
    space: ClassVar[Params] = {
        "alpha": tuple(float(f"{10 ** (k / 4):.2g}") for k in range(-24, -1)),
        "gamma": tuple(k / 10 for k in range(10)),
    }

    def fit(self, base: Fitted, context: CorrectionContext) -> Any:
        [(_, corrector)] = self.fit_batch([self], base, context)
        return corrector

    @classmethod
    def fit_batch(
        cls, settings: Sequence[Self], base: Fitted, context: CorrectionContext
    ) -> Iterator[tuple[list[int], Any]]:
        """One pass over the ratings serves every α and γ."""
        groups: dict[tuple[int, int, int], list[int]] = {}
        for position, each in enumerate(settings):
            groups.setdefault((each.passes, each.max_levels, each.bins), []).append(position)
        order = cls.episode_order(base.train, context.seed)
        for (passes, max_levels, bins), positions in groups.items():
            levels = rating_levels(base.train, max_levels, bins)
            rates = np.array([(settings[k].alpha, settings[k].gamma) for k in positions], float)
            steps = (*episodes(base, levels, order), base.residuals)
            values = q_learning(*steps, len(levels), rates.T, passes, context.on_step, order)
            yield positions, cls.corrector(QTable(levels, values), context.seed)

    @classmethod
    def episode_order(cls, train: Ratings, seed: int) -> Codes | None:
        """It may rearrange each user's ratings."""
        return None

    @classmethod
    def corrector(cls, table: QTable, seed: int) -> Any:
        return table


class QLearning(QSettings):
    label: ClassVar[str] = "RL-{}"

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> QTable:
        levels = arrays["levels"].astype(np.float64)
        if levels.ndim != 1 or not 1 <= len(levels) <= 128 or train.times is None:
            raise ValueError("The Q-table does not suit its ratings.")
        return QTable(levels, arrays["values"].astype(np.float64).reshape(len(levels) ** 2, 1))


def episodes(base: Fitted, levels: Floats, order: Codes | None = None) -> tuple[Array, Array]:
    """The state and the action of each training rating, as level numbers."""
    firsts = base.train.starts[:-1]
    usual = nearest_level(levels, base.usual_ratings[:-1])
    rated = nearest_level(levels, base.train.values)
    actions = np.roll(rated if order is None else rated[order], 1)
    actions[firsts] = usual
    states = np.roll(actions, 1)
    states[firsts] = usual
    return states, actions


def reward_table(base: Fitted, levels: Floats) -> tuple[Floats, Indices]:
    """Each cell's mean reward (NaN where it is never visited) and visits, shaped (L, L)."""
    states, actions = episodes(base, levels)
    size = len(levels)
    cells = states.astype(np.intp) * size + actions
    visits = np.bincount(cells, minlength=size**2)
    means = np.bincount(cells, base.residuals, size**2) / np.where(visits, visits, np.nan)
    return means.reshape(size, size), visits.reshape(size, size)


def q_learning(
    states: Array,
    actions: Array,
    rewards: Floats,
    n_levels: int,
    settings: Floats,
    passes: int,
    on_step: Callable[[int, int], None],
    order: Codes | None = None,
) -> Floats:
    """A table for each column (α, γ) of `settings`. Only the ratings need to come in turn.

    Step t's reward is rewards[order[t]], gathered a stretch at a time to hold no second copy.
    """
    n_settings = settings.shape[1]
    require_memory(8 * n_levels**2 * n_settings, "This α × γ grid", "Use fewer settings.")
    values = np.empty((n_levels**2, n_settings))
    for first in range(0, n_settings, _SETTINGS_PER_PASS):
        block = settings[:, first : first + _SETTINGS_PER_PASS]
        size = block.shape[1]
        table = aligned_zeros((n_levels**2, size))
        for _, start in product(range(passes), range(0, len(rewards), _STEPS_AT_ONCE)):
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
