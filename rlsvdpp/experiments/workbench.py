"""One data set, with its splits and the stored fits on them."""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.config.schema import TIME_SPLITS, QConfig
from rlsvdpp.corrections.base import Correction, Lesson
from rlsvdpp.corrections.catalogue import CORRECTIONS
from rlsvdpp.corrections.history import FittedBase, View, held_out_view
from rlsvdpp.corrections.levels import rating_levels
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.sources import Dataset
from rlsvdpp.datasets.splits import Fold, Parts, Split, cut_validation
from rlsvdpp.experiments.store import recall, sole_writer, stored_path
from rlsvdpp.models.catalogue import BASES, Recipe
from rlsvdpp.runtime.archive import write_arrays
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import core_count
from rlsvdpp.runtime.progress import Progress, silent

Stage = Literal["validation", "test"]
_MAX_REHEARSALS = 5


def recipe_for(config: Config, base: str, seed: int) -> Recipe:
    engine = config.engine if BASES[base].uses_engine else "fast"
    return Recipe(base, getattr(config, base), engine, seed)


def scale_of(config: Config, train: Ratings) -> tuple[float, float]:
    return config.data.scale or (float(train.values.min()), float(train.values.max()))


@dataclass(frozen=True)
class Fit:
    config: Config
    recipe: Recipe
    base: FittedBase
    seconds: float
    """What the fit took when it was made."""
    path: Path
    reused: bool


class _LatestSplit:
    """Neighbouring jobs share one split, and no other is kept in memory."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.kept: dict[Any, Split] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _LatestSplit, ()

    def get(self, key: Any, cut: Callable[[], Split]) -> Split:
        with self.lock:
            if key not in self.kept:
                self.kept.clear()
                self.kept[key] = cut()
            return self.kept[key]


@dataclass(frozen=True)
class Workbench:
    parts: Parts
    work_dir: Path
    threads: int
    progress: Progress
    _latest: _LatestSplit

    @classmethod
    def open(
        cls,
        dataset: Dataset,
        work_dir: Path,
        threads: int | None = None,
        progress: Progress = silent,
    ) -> "Workbench":
        parts = Parts(dataset.ratings, dataset.test)
        return cls(parts, work_dir, threads or core_count(), progress, _LatestSplit())

    def for_another_process(self) -> "Workbench":
        return replace(self, progress=silent)

    def split(self, config: Config, fold: Fold, stage: Stage) -> Split:
        def cut() -> Split:
            if stage == "test":
                return self.parts.cut(config.split, fold)
            return cut_validation(self.parts.training(config.split, fold), config.split, fold.seed)

        return self._latest.get((config.split, fold, stage), cut)

    def training(self, config: Config, fold: Fold) -> Ratings:
        if fold.all_data:
            return self.parts.training(config.split, fold)
        return self.split(config, fold, "test").train

    def fit(self, config: Config, base: str, train: Ratings, seed: int) -> Fit:
        """The stored fit for these training ratings and settings, or else a new one."""
        kind, recipe = BASES[base], recipe_for(config, base, seed)
        path = stored_path(self.work_dir / "fits", base, train.checksum, recipe)
        scale = scale_of(config, train)
        on_step = partial(self.progress, f"{kind.label} on {len(train):,} ratings, seed {seed}")

        def reused(arrays: Mapping[str, Array]) -> Fit:
            fitted = FittedBase(kind.model_class().from_arrays(arrays), train, scale)
            return Fit(config, recipe, fitted, float(arrays["fit_seconds"]), path, reused=True)

        if fit := recall(path, reused):
            return fit
        with sole_writer(path, partial(self.progress, "Waiting for another job's fit", 1, 1)):
            if fit := recall(path, reused):
                return fit
            started = perf_counter()
            model = kind.fit(train, recipe, self.threads, on_step)
            seconds = perf_counter() - started
            write_arrays(path, {**model.to_arrays(), "fit_seconds": np.array(seconds)})
        return Fit(config, recipe, FittedBase(model, train, scale), seconds, path, reused=False)

    def learn(self, fit: Fit, correction: str, q: QConfig) -> tuple[Correction, float]:
        """The correction, and the seconds that it takes with no stored fit to draw on."""
        config, train, seed = fit.config, fit.base.train, fit.recipe.seed
        saved_seconds = 0.0

        def rehearsals() -> Iterator[tuple[View, Ratings]]:
            nonlocal saved_seconds
            for split in _validation_parts(train, config, seed):
                refit = self.fit(config, fit.recipe.base, split.train, seed)
                saved_seconds += refit.seconds * refit.reused
                yield view_of(refit, split), split.held_out

        started = perf_counter()
        kind = CORRECTIONS[correction]
        on_step = partial(self.progress, kind.label.format(BASES[fit.recipe.base].label))
        levels = rating_levels(train, config.q)
        learned = kind.learn(Lesson(fit.base, levels, q, seed, rehearsals, on_step))
        return learned, perf_counter() - started + saved_seconds


def view_of(fit: Fit, split: Split) -> View:
    return held_out_view(fit.base, split, fit.config.history, fit.config.q)


def _validation_parts(train: Ratings, config: Config, seed: int) -> Iterator[Split]:
    fraction = config.split.validation_fraction
    count = _MAX_REHEARSALS if config.split.kind in TIME_SPLITS else int(1 / fraction)
    for part in range(min(count, _MAX_REHEARSALS)):
        try:
            split = cut_validation(train, config.split, seed, part)
        except InputError:  # Going further back in time can run out of ratings.
            if part == 0:
                raise
            return
        yield split
