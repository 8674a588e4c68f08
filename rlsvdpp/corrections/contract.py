"""What the runner needs from a correction: a model that wraps a fitted base."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from rlsvdpp.corrections.view import View, held_out_view
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.contract import Component, Context
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Codes, Floats, Mask


@dataclass(frozen=True)
class Offsets:
    """What to add to base predictions: query k, under setting g, gets table[cells[k], g]."""

    cells: Codes
    table: Floats

    @classmethod
    def constant(cls, value: float, n_queries: int) -> Self:
        return cls(np.zeros(n_queries, np.int32), np.full((1, 1), value))

    @classmethod
    def each(cls, values: Floats) -> Self:
        return cls(np.arange(len(values), dtype=np.int32), values.reshape(-1, 1))

    def of_first_setting(self) -> Floats:
        return self.table[self.cells, 0]


class Corrector(Protocol):
    """With `to_arrays()`, and its correction's `restore`, it can be saved."""

    def offsets(self, view: View) -> Offsets: ...


def corrected(corrector: Corrector | None, view: View) -> Floats:
    if corrector is None:
        return view.predictions
    return (view.predictions + corrector.offsets(view).of_first_setting()).clip(*view.base.scale)


@dataclass(frozen=True)
class CorrectionContext(Context):
    refit: Callable[[Ratings], Fitted] = field(kw_only=True)
    """The base model on other ratings, through the fit cache."""
    refits: int = 1
    history: str = "train"

    def inner_views(self, train: Ratings) -> Iterator[tuple[View, Ratings]]:
        """Inner folds, each seen through a base refitted without it, with its ratings."""
        for split in self.inner_folds(train, self.refits):
            yield held_out_view(self.refit(split.train), split, self.history), split.held_out


class Correction(Component):
    """Its `label` has {} for the base's. `fit` may return a function from a view to offsets."""

    needs_times: ClassVar[bool] = True
    tasks: ClassVar[tuple[str, ...]] = ("rating", "ranking")
    is_control: ClassVar[bool] = False
    section: ClassVar[str | None] = None
    """Another correction, whose settings this one takes."""
    caution: ClassVar[str] = ""
    """What the report adds where it gains."""

    def fit(self, base: Fitted, context: CorrectionContext) -> Any:
        raise NotImplementedError

    @classmethod
    def suits(cls, base: Any) -> bool:
        """Whether it can wrap that class of estimator."""
        return bool(base.predicts_ratings)

    @classmethod
    def fit_batch(
        cls, settings: Sequence[Self], base: Fitted, context: CorrectionContext
    ) -> Iterator[tuple[list[int], Corrector]]:
        """Correctors, each with the positions of the settings that are its offsets' columns."""
        for position, setting in enumerate(settings):
            yield [position], setting.fit(base, context)


class OrderControl(Correction):
    """A control that does what its subject does, without order."""

    is_control: ClassVar[bool] = True
    subject: ClassVar[str]
    """The correction whose use of order it tests, or `none` for the base itself."""

    def probe(self, base: Fitted, subject: Any, seed: int) -> Any:
        """The subject as it was fitted, but asked without order.

        Two fits can differ by luck in learning, which no resample shows, so one fit is also
        compared with itself.
        """
        raise NotImplementedError

    def probed_rows(self, view: View) -> Mask:
        """For the rating task."""
        raise NotImplementedError
