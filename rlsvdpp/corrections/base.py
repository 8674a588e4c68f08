"""What the rest of the product needs from a correction."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, Self

from rlsvdpp.config.schema import QConfig
from rlsvdpp.corrections.history import FittedBase, View
from rlsvdpp.runtime.arrays import Array, Codes, Floats


@dataclass(frozen=True)
class Shifts:
    """What to add to base predictions: query k, under setting g, gets table[cells[k], g]."""

    cells: Codes
    table: Floats

    def of_first_setting(self) -> Floats:
        return self.table[self.cells, 0]


@dataclass(frozen=True)
class Lesson:
    """All that a correction may learn from, which is training ratings alone."""

    base: FittedBase
    levels: Floats
    q: QConfig
    history: str
    seed: int
    rehearsals: Callable[[], Iterator[tuple[View, Floats]]]
    """Disjoint validation parts, each seen through a base refitted without it, with its ratings."""
    on_step: Callable[[int, int], None]


class Correction(Protocol):
    def shifts(self, view: View) -> Shifts: ...


class SavableCorrection(Correction, Protocol):
    """A correction that a saved model can hold; the controls are not."""

    def shift_all_items(self, view: View, scores: Floats) -> Floats:
        """Shifts that broadcast against `scores`, the (queries, items) base scores."""

    def to_arrays(self) -> dict[str, Array]: ...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self: ...
