"""The fit cache. Of a model that cannot be saved without pickle, it keeps the answers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.models.contract import Context, Params
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runner.cache import load, path_for
from rlsvdpp.runner.guard import ONE_AT_A_TIME, Guard, GuardedCorrection, GuardedScorer
from rlsvdpp.runner.specs import ModelSpec
from rlsvdpp.runtime.archive import write_arrays
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.compiled import stopwatch
from rlsvdpp.runtime.locks import sole_writer

_ABILITIES = ("score", "predictive_std", "score_items")
_FEWEST_PAIRS_KEPT = 20


def exclusive(spec: ModelSpec) -> Any:
    """Taken before any file lock and any stopwatch: no deadlock, and no waiting in a fit's time."""
    return nullcontext() if spec.source is None else ONE_AT_A_TIME


def new_fit(
    spec: ModelSpec, params: Params, train: Ratings, scale: tuple[float, float], context: Context
) -> Fitted:
    estimator = spec.build(params)
    with exclusive(spec), stopwatch() as watch:
        if spec.source is None:
            scorer = estimator.fit(train, context)
        else:
            scorer = Guard(spec.name, context.seed).scorer(estimator, train, context)
    return Fitted(scorer, train, scale, watch.seconds)


def correction_of(spec: ModelSpec, params: Params, seed: int) -> Any:
    correction = spec.build(params)
    return (
        correction if spec.source is None else GuardedCorrection(Guard(spec.name, seed), correction)
    )


def restored(kind: Any, guard: Guard | None, arrays: Mapping[str, Array], train: Ratings) -> Any:
    if guard is None:
        return kind.restore(arrays, train)
    with guard.running():
        return GuardedScorer(guard, kind.restore(arrays, train), train, kind.predicts_ratings)


def cached_fit(
    folder: Path,
    spec: ModelSpec,
    params: Params,
    train: Ratings,
    scale: tuple[float, float],
    context: Context,
) -> Fitted:
    known = {k: v for k, v in vars(context).items() if k not in ("threads", "on_step")}
    setting = replace(spec, fixed={**spec.fixed, **params}).identity
    path = path_for(folder, spec.kind, train.checksum, setting, known)
    fit = cache(partial(new_fit, spec, params, train, scale, context))
    can_be_saved = spec.traits.can_be_saved()

    def stored(arrays: Mapping[str, Array]) -> Fitted:
        own = {name: values for name, values in arrays.items() if name != "fit_seconds"}
        guard = None if spec.source is None else Guard(spec.name, context.seed)
        scorer = (
            restored(spec.traits, guard, own, train) if can_be_saved else _Answers(path, own, fit)
        )
        return Fitted(scorer, train, scale, float(arrays["fit_seconds"]), path, reused=True)

    if found := load(path, stored):
        return found
    with exclusive(spec), sole_writer(path, partial(context.on_step, 0, 1)):
        if found := load(path, stored):
            return found
        scorer = fit().scorer
        if can_be_saved:
            arrays = scorer.to_arrays()
        else:
            arrays = {name: np.zeros(0) for name in _ABILITIES if hasattr(scorer, name)}
            arrays |= {k: v for k, v in vars(scorer).items() if k == "item_factors"}
            scorer = _Answers(path, arrays, fit)
        write_arrays(path, {**arrays, "fit_seconds": np.array(fit().seconds)})
    return replace(fit(), scorer=scorer, path=path)


class _Answers:
    """A scorer that is fitted only when it is asked something new."""

    def __init__(self, path: Path, arrays: Mapping[str, Array], fit: Callable[[], Fitted]) -> None:
        self._path, self._fit = path, fit
        for name, values in arrays.items():
            setattr(self, name, partial(self._ask, name) if name in _ABILITIES else values)
        if "score" in arrays:
            self.score_all_items = lambda *given: self._fitted().score_all_items(*given)

    def remembered(self, question: Sequence[Any], answer: Callable[[], Array]) -> Array:
        path = path_for(self._path.parent, self._path.stem, *question)
        if (values := load(path, itemgetter("answer"))) is None:
            write_arrays(path, {"answer": (values := answer())})
        return values

    def _fitted(self) -> Fitted:
        with ONE_AT_A_TIME:
            return self._fit()

    def _ask(self, ability: str, queries: Any) -> Array:
        def answer() -> Array:
            return getattr(self._fitted().scorer, ability)(queries)

        if not isinstance(queries, Pairs) or len(queries.users) < _FEWEST_PAIRS_KEPT:
            return answer()
        return self.remembered([ability, queries.users, queries.items, queries.times], answer)
