"""Code that is not ours gets copies of what it may see, and its answers are checked."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rlsvdpp.corrections.contract import CorrectionContext, Offsets
from rlsvdpp.corrections.view import View
from rlsvdpp.datasets.history import ListQueries, earlier_history
from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.models.contract import Context, PairQueries
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Array, Floats
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.plugins import blamed_on

ONE_AT_A_TIME = threading.RLock()
"""Such code may not be thread-safe, and may draw from the global random streams."""


@dataclass(frozen=True)
class Guard:
    name: str
    seed: int

    @contextmanager
    def running(self) -> Iterator[None]:
        with ONE_AT_A_TIME, blamed_on(self.name):
            states = np.random.get_state(), random.getstate()  # noqa: NPY002
            np.random.seed(self.seed % 2**32)  # noqa: NPY002
            random.seed(self.seed)
            try:
                yield
            finally:
                np.random.set_state(states[0])  # noqa: NPY002
                random.setstate(states[1])

    def answer(self, call: Callable[..., Any], query: Any, shape: tuple[int, ...]) -> Floats:
        with self.running():
            values = np.array(call(query), np.float64)
        if values.shape != shape and (values.ndim or len(shape) > 1):
            raise InputError(f"{self.name} returned the shape {values.shape}, not {shape}.")
        # In a list, −inf leaves an item out.
        if not np.isfinite(np.maximum(values, 0) if len(shape) > 1 else values).all():
            raise InputError(f"{self.name} returned NaN or infinity. Is it ready for unknown ids?")
        return values if values.ndim else np.full(shape, values)

    def method(self, fitted: Any, name: str) -> Callable[..., Any]:
        if (found := getattr(fitted, name, fitted)) is None or not callable(found):
            raise InputError(f"{self.name}'s fit must return a function, or an object with {name}.")
        return found

    def scorer(self, estimator: Any, train: Ratings, context: Context) -> "GuardedScorer":
        with self.running():
            scorer = estimator.fit(_copied(train), context)
        return GuardedScorer(self, scorer, train, estimator.predicts_ratings)


class GuardedScorer:
    """It has just those abilities that the scorer has."""

    def __init__(self, guard: Guard, scorer: Any, train: Ratings, predicts_ratings: bool) -> None:
        def rate(method: Any, pairs: Pairs) -> Floats:
            queries = PairQueries(
                pairs.users, pairs.items, pairs.times, earlier_history(train, pairs)
            )
            return guard.answer(method, _copied(queries), pairs.users.shape)

        def rank(method: Any, queries: ListQueries) -> Floats:
            own = _copied(replace(queries, history=queries.history.compacted()))
            return guard.answer(method, own, (len(queries.users), train.n_items))

        def relate(method: Any, item: int) -> Floats:
            return guard.answer(method, item, (train.n_items,))

        needed = "score" if predicts_ratings else "score_items"
        abilities: dict[str, Any] = {"score": rate} if predicts_ratings else {}
        abilities |= {"score_items": rank, "predictive_std": rate, "similar_items": relate}
        for name, wrapper in abilities.items():
            if name == needed or hasattr(scorer, name):
                setattr(self, name, partial(wrapper, guard.method(scorer, name)))
        if (factors := getattr(scorer, "item_factors", None)) is not None:
            shape = (train.n_items, *np.shape(factors)[1:2])
            self.item_factors = guard.answer(np.asarray, factors, (*shape, 1)[:2])
        self.to_arrays = partial(_arrays, guard, scorer)


@dataclass(frozen=True)
class GuardedCorrection:
    guard: Guard
    correction: Any

    def fit(self, base: Fitted, context: CorrectionContext) -> "GuardedCorrector":
        own = replace(base, train=_copied(base.train))
        with self.guard.running():
            return GuardedCorrector(self.guard, self.correction.fit(own, context), own)

    @classmethod
    def fit_batch(cls, settings: Any, base: Fitted, context: CorrectionContext) -> Iterator[Any]:
        return (([k], setting.fit(base, context)) for k, setting in enumerate(settings))


@dataclass(frozen=True)
class GuardedCorrector:
    guard: Guard
    corrector: Any
    base: Fitted

    def offsets(self, view: View) -> Offsets:
        method = self.guard.method(self.corrector, "offsets")

        def plain(part: View) -> Any:
            offsets = method(part)
            return offsets.of_first_setting() if isinstance(offsets, Offsets) else offsets

        parts = (_copied(replace(part, base=self.base)) for part in view.separated())
        answers = [self.guard.answer(plain, part, part.predictions.shape) for part in parts]
        return Offsets.each(np.concatenate(answers))

    def to_arrays(self) -> dict[str, Array]:
        return _arrays(self.guard, self.corrector)


def _arrays(guard: Guard, fitted: Any) -> dict[str, Array]:
    with guard.running():
        arrays = {str(name): np.asarray(values) for name, values in fitted.to_arrays().items()}
    if any(
        each.dtype.kind not in "biuf" or not np.isfinite(each).all() for each in arrays.values()
    ):
        raise InputError(f"{guard.name}'s to_arrays must give finite numbers, and no NaN.")
    return arrays


def _copied(value: Any) -> Any:
    """Other jobs share these arrays, and kernels trust them."""
    if isinstance(value, np.ndarray):
        return copy(value)
    if not is_dataclass(value) or isinstance(value, Fitted | type):
        return value
    return replace(
        value, **{each.name: _copied(getattr(value, each.name)) for each in fields(value)}
    )
