"""Two controls that gain what a correction can gain without using order."""

from dataclasses import dataclass

import numpy as np

from rlsvdpp.corrections.base import Lesson, Shifts
from rlsvdpp.corrections.history import View
from rlsvdpp.corrections.qtable import QTable, learn_q
from rlsvdpp.datasets.shuffling import shuffled_within_users
from rlsvdpp.runtime.seeds import random_stream


@dataclass(frozen=True)
class Offset:
    """One constant for every prediction."""

    value: float

    def shifts(self, view: View) -> Shifts:
        return Shifts.constant(self.value, len(view.predictions))


def learn_offset(lesson: Lesson) -> Offset:
    return Offset(float(lesson.base.rewards.mean()))


@dataclass(frozen=True)
class Shuffled:
    """A Q-table for shuffled sequences. A query draws its two ratings from all that it may see.

    So it has as many real predecessors as under `q`, and learns as much about the user's bias.
    """

    table: QTable
    seed: int

    def shifts(self, view: View) -> Shifts:
        first, counts = view.past.first, view.past.stop - view.past.first
        random = random_stream(self.seed, "shuffled queries")
        action = random.integers(0, np.maximum(counts, 1))
        state = (action + random.integers(1, np.maximum(counts, 2))) % np.maximum(counts, 1)
        state[counts < 2], action[counts < 1] = -1, -1
        state += first
        action += first
        return Shifts(self.table.cells(view, state, action), self.table.values)


def learn_shuffled(lesson: Lesson) -> Shuffled:
    order = shuffled_within_users(lesson.base.train, random_stream(lesson.seed, "shuffled"))
    return Shuffled(learn_q(lesson, order), lesson.seed)
