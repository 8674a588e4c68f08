"""What the rest of the product needs from a correction."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from rlsvdpp.config.schema import QConfig
from rlsvdpp.corrections.history import FittedBase, View
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Array, Codes, Floats


@dataclass(frozen=True)
class Shifts:
    """What to add to base predictions: query k, under setting g, gets table[cells[k], g]."""

    cells: Codes
    table: Floats

    @classmethod
    def constant(cls, value: float, n_queries: int) -> Self:
        return cls(np.zeros(n_queries, np.int32), np.full((1, 1), value))

    def of_first_setting(self) -> Floats:
        return self.table[self.cells, 0]

    def applied(self, predictions: Floats, scale: tuple[float, float]) -> Floats:
        return (predictions + self.of_first_setting()).clip(*scale)


@dataclass(frozen=True)
class Lesson:
    """All that a correction may learn from, which is training ratings alone."""

    base: FittedBase
    levels: Floats
    q: QConfig
    seed: int
    rehearsals: Callable[[], Iterator[tuple[View, Ratings]]]
    """Disjoint validation parts, each seen through a base refitted without it, with its ratings."""
    on_step: Callable[[int, int], None]


class Correction(Protocol):
    def shifts(self, view: View) -> Shifts: ...


class SavableCorrection(Correction, Protocol):
    """A correction that a saved model can hold; the controls are not."""

    spare_candidates: ClassVar[int]
    """How far down the base's ranking an item may start and still be lifted into a list."""

    def to_arrays(self) -> dict[str, Array]: ...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self: ...
