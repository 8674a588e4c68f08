"""What a task is: a way from a model and a split to sums for each user."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.config.data import lowest_like
from rlsvdpp.corrections.contract import Correction, CorrectionContext, OrderControl
from rlsvdpp.datasets.queries import codes_in
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.shuffling import id_hashes
from rlsvdpp.datasets.splits import Split
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Array, Floats, Ids, Mask

MAX_GROUPS = 20_000
"""Beyond this many, users are resampled in groups: as valid, at a cost that stops growing."""
_ITEM_GROUPS = 2**13
Block = Mapping[str, Array]


@dataclass(frozen=True)
class Metric:
    """The one by which models are selected and compared."""

    name: str
    sign: int
    """Times the metric, a loss: lower is better."""
    power: float
    """The metric is (Σ sums / Σ counts) to this power."""


@dataclass(frozen=True)
class Measure:
    values: dict[str, float]
    """Every metric, the main one first."""
    sums: Floats
    counts: Floats
    """For each group of users, indexed alike in every fold."""
    shifts: Floats
    """How far each group of items (row 0), and of random rows (row 1), moves the main metric."""


@dataclass(frozen=True)
class Task:
    """An output is whatever `run` makes of a model, and `measure` understands."""

    config: Config
    split: Split
    seed: int
    everyone: Ids
    """The users that any fold may hold out."""
    threads: int
    on_step: Callable[[int, int], None]
    references: ClassVar[Mapping[str, tuple[str, Mapping[str, Any]]]]
    """What any model has to beat: each with its built-in kind and parameters."""

    @staticmethod
    def metric(config: Config) -> Metric:
        raise NotImplementedError

    def run(self, base: Fitted, corrector: Any = None) -> Any:
        raise NotImplementedError

    def read(self, name: str, rows: Any) -> Any:
        """The output in another tool's rows."""
        raise NotImplementedError

    def measure(self, output: Any, rows: Mask | None = None) -> Measure:
        """On those of the held-out rows."""
        raise NotImplementedError

    def exported(self, outputs: Mapping[str, Any]) -> Iterator[Block]:
        raise NotImplementedError

    def sizes(self) -> dict[str, float]:
        test, queries = self.split.held_out, self.split.queries
        return {
            "train_ratings": len(self.split.train),
            "test_ratings": len(test),
            "unknown_users": len(np.unique(test.users[queries.users < 0])),
            "unknown_items": len(np.unique(test.items[queries.items < 0])),
            "ratings_with_unknowns": int(((queries.users < 0) | (queries.items < 0)).sum()),
        }

    def probed_rows(self, base: Fitted, control: OrderControl) -> Mask | None:
        return None

    def loss(self, base: Fitted, corrector: Any = None) -> float:
        metric = self.metric(self.config)
        return metric.sign * self.measure(self.run(base, corrector)).values[metric.name]

    def losses(
        self, base: Fitted, settings: Sequence[Correction], context: CorrectionContext
    ) -> list[float]:
        return [self.loss(base, setting.fit(base, context)) for setting in settings]

    def _measured(
        self, values: dict[str, float], rows: Any, sums: Floats, counts: Floats
    ) -> Measure:
        """From what each of those held-out `rows` adds to the main metric's two sums."""
        users, items, anyhow = (groups[rows] for groups in self._groups)
        size, power = min(len(self.everyone), MAX_GROUPS), self.metric(self.config).power
        by_user = [np.bincount(users, each, size).astype(np.float64) for each in (sums, counts)]
        total, count = sums.sum(), counts.sum()
        slope = power * (total / count) ** (power - 1) / count if total else 0.0
        moves = counts * (-total / (count or 1))
        moves += sums
        moves *= slope
        shifts = np.array(
            [np.bincount(each, moves, _ITEM_GROUPS) for each in (items, anyhow)], float
        )
        return Measure(values, by_user[0], by_user[1], shifts)

    @cached_property
    def _groups(self) -> tuple[Array, Array, Array]:
        """Each held-out row's group by its user, by its item, and by both."""
        test = self.split.held_out
        users = codes_in(self.everyone, test.user_ids) % MAX_GROUPS
        items = (id_hashes(test.item_ids, 0) % _ITEM_GROUPS).astype(np.int16)[test.items]
        turns = (id_hashes(test.user_ids, 1) % _ITEM_GROUPS).astype(np.int16)[test.users]
        return users.astype(np.int16)[test.users], items, items ^ turns


def scale_of(config: Config, train: Ratings) -> tuple[float, float]:
    return config.data.scale or (float(train.distinct_values[0]), float(train.distinct_values[-1]))


def lowest_relevant(given: float | str | None, scale: tuple[float, float]) -> float:
    if given == "all" or scale[0] == scale[1]:
        return float("-inf")
    return lowest_like(scale) if given is None else float(given)
