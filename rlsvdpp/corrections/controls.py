"""Controls, which gain what can be gained without using order."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from rlsvdpp.config.registry import NONE
from rlsvdpp.corrections.contract import Correction, CorrectionContext, Offsets, OrderControl
from rlsvdpp.corrections.qtable import QSettings, QTable
from rlsvdpp.corrections.view import View
from rlsvdpp.datasets.history import ListQueries, whole_history
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.shuffling import shuffled_within_users
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Array, Codes, Mask
from rlsvdpp.runtime.seeds import random_stream


class Offset(Correction):
    """One constant for every prediction."""

    label: ClassVar[str] = "{} offset"
    tasks: ClassVar[tuple[str, ...]] = ("rating",)
    is_control: ClassVar[bool] = True

    def fit(self, base: Fitted, context: CorrectionContext) -> "_Constant":
        return _Constant(float(base.residuals.mean()))


@dataclass(frozen=True)
class _Constant:
    value: float

    def offsets(self, view: View) -> Offsets:
        return Offsets.constant(self.value, len(view.predictions))


class Shuffled(QSettings, OrderControl):
    """Q-learning on each user's ratings in a random order."""

    label: ClassVar[str] = "{} shuffled"
    section: ClassVar[str] = "q"
    subject: ClassVar[str] = "q"

    def probe(self, base: Fitted, subject: QTable, seed: int) -> "_DrawnPredecessors":
        return _DrawnPredecessors(subject, seed)

    def probed_rows(self, view: View) -> Mask:
        """Ties are left out: there, item ids set the order and not time."""
        return view.gaps() != 0

    @classmethod
    def episode_order(cls, train: Ratings, seed: int) -> Codes:
        return shuffled_within_users(train, random_stream(seed, "shuffled"))

    @classmethod
    def corrector(cls, table: QTable, seed: int) -> "_DrawnPredecessors":
        return _DrawnPredecessors(table, seed)


@dataclass(frozen=True)
class _DrawnPredecessors:
    """A query draws its two ratings from all that it may see.

    So it has as many real predecessors as under `q`, and learns as much about the user's bias.
    A revealed rating is news to the base, wherever it stands, so it is drawn as often as under `q`.
    """

    table: QTable
    seed: int

    def offsets(self, view: View) -> Offsets:
        first, counts = view.history.first, view.history.stop - view.history.first
        low = np.zeros_like(counts)  # Where ratings of the latest one's kind start.
        if view.revealed:
            fitted = whole_history(view.base.train, view.queries.users)
            n_fitted = fitted.stop - fitted.first
            low = np.where(counts > n_fitted, n_fitted, 0)
        alike = counts - low
        random = random_stream(self.seed, "shuffled queries")
        action = random.integers(0, np.maximum(alike, 1))
        step = random.integers(1, np.maximum(np.where(alike == 1, counts, alike), 2))
        state = np.where(alike == 1, step - 1, low + (action + step) % np.maximum(alike, 1))
        action += low
        state[counts < 2], action[counts < 1] = -1, -1
        state += first
        action += first
        return Offsets(self.table.cells(view, state, action), self.table.values)


class ShuffledOrder(OrderControl):
    """A ranking model fitted and asked with each user's items dealt anew to the same times."""

    label: ClassVar[str] = "{} shuffled"
    subject: ClassVar[str] = NONE

    @classmethod
    def suits(cls, base: Any) -> bool:
        return bool(base.uses_order)

    def fit(self, base: Fitted, context: CorrectionContext) -> "_OtherHistories":
        shuffled = _dealt_anew(base.train, context.seed)
        return _OtherHistories(context.refit(shuffled).scorer, shuffled)

    def probe(self, base: Fitted, subject: None, seed: int) -> "_OtherHistories":
        return _OtherHistories(base.scorer, _dealt_anew(base.train, seed))


@dataclass(frozen=True)
class _OtherHistories:
    scorer: Any
    rows: Ratings

    def score_items(self, queries: ListQueries) -> Array:
        history = whole_history(self.rows, queries.users)
        return self.scorer.score_items(replace(queries, history=history))


def _dealt_anew(train: Ratings, seed: int) -> Ratings:
    order = shuffled_within_users(train, random_stream(seed, "shuffled"))
    return replace(train, items=train.items[order], values=train.values[order])
