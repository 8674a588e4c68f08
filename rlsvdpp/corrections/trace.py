"""The `trace` correction: a linear value function on memories of the user's past.

Its rewards are residuals on validation parts, under a base refitted without them, so they are not
shrunk by fitting and arise exactly as test residuals do. The weights for each class of pause are a
ridge fit around shared weights, and cross-validation over users sets both penalties.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Self

import numpy as np

from rlsvdpp.corrections.base import Lesson, Shifts
from rlsvdpp.corrections.history import View
from rlsvdpp.corrections.trace_state import FEATURES, PAUSES, state_blocks
from rlsvdpp.runtime.arrays import Array, Floats

_ENOUGH_REWARDS = 150_000
_USER_GROUPS = 5
_PENALTIES = (1e12, 1e5, 3e4, 1e4, 3e3, 1e3, 3e2, 1e2, 3e1)  # The first switches a part off.


@dataclass(frozen=True)
class Trace:
    weights: Floats
    """Shape (classes of pause, features)."""
    spare_candidates: ClassVar[int] = 300

    def shifts(self, view: View) -> Shifts:
        values = np.empty((len(view.predictions), 1))
        for block, features, pauses in state_blocks(view):
            values[block, 0] = (features * self.weights[pauses]).sum(axis=1)
        return Shifts(np.arange(len(values), dtype=np.int32), values)

    def to_arrays(self) -> dict[str, Array]:
        return {"weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["weights"].reshape(len(PAUSES), len(FEATURES)))


def learn_trace(lesson: Lesson) -> Trace:
    size = len(FEATURES) + 1
    moments, n_rewards = np.zeros((_USER_GROUPS * len(PAUSES), size, size)), 0
    for view, held_out in lesson.rehearsals():
        rewards = held_out.values - view.predictions
        for block, features, pauses in state_blocks(view):
            rows = np.column_stack([features, rewards[block]])
            bins = held_out.users[block] % _USER_GROUPS * len(PAUSES) + pauses
            for number in np.unique(bins):
                members = rows[bins == number]
                moments[number] += members.T @ members
            lesson.on_step(min(block.stop, len(rewards)), len(rewards))
        n_rewards += len(rewards)
        if n_rewards >= _ENOUGH_REWARDS:
            break
    # Standardising makes the penalties mean the same on every rating scale.
    spread = np.sqrt(moments.sum(axis=0).diagonal() / n_rewards)
    spread[spread < 1e-9] = 1
    moments = (moments / np.outer(spread, spread)).reshape(_USER_GROUPS, len(PAUSES), size, size)
    penalties = min(product(_PENALTIES, repeat=2), key=lambda pair: _left_out_error(moments, *pair))
    return Trace(_ridge(moments.sum(axis=0), *penalties) * spread[-1] / spread[:-1])


def _ridge(moments: Floats, shared_penalty: float, own_penalty: float) -> Floats:
    """Weights (…, pauses, features) from the moments of [features, reward], (…, pauses, n, n)."""
    gram, target, identity = moments[..., :-1, :-1], moments[..., :-1, -1:], np.eye(len(FEATURES))
    pooled_gram, pooled_target = (each.sum(axis=-3, keepdims=True) for each in (gram, target))
    shared = np.linalg.solve(pooled_gram + shared_penalty * identity, pooled_target)
    return (shared + np.linalg.solve(gram + own_penalty * identity, target - gram @ shared))[..., 0]


def _left_out_error(moments: Floats, shared_penalty: float, own_penalty: float) -> float:
    """The squared error on each group of users, under weights fitted on the other groups."""
    weights = _ridge(moments.sum(axis=0) - moments, shared_penalty, own_penalty)
    errors = np.concatenate([weights, -np.ones((*weights.shape[:-1], 1))], axis=-1)
    return float((errors[..., None, :] @ moments @ errors[..., None]).sum())
