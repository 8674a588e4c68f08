"""What a job runs with: one data set's splits, and the fit cache."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from msgspec import structs

from rlsvdpp.config import Config
from rlsvdpp.config.schema import SplitConfig
from rlsvdpp.corrections.contract import CorrectionContext
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.splits import Fold, Parts, Split, cut_validation
from rlsvdpp.evaluation.task import Task, lowest_relevant, scale_of
from rlsvdpp.models.contract import Context, Params
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runner.fits import cached_fit, correction_of, exclusive, new_fit
from rlsvdpp.runner.plans import TASKS, Case, Plan
from rlsvdpp.runner.specs import ModelSpec
from rlsvdpp.runtime.compiled import stopwatch
from rlsvdpp.runtime.machine import require_memory
from rlsvdpp.runtime.progress import Progress, silent

Stage = Literal["validation", "test"]
_SPLIT_BYTES_PER_RATING = 50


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
class Worker:
    parts: Parts
    work_dir: Path
    threads: int = 1
    progress: Progress = silent
    _latest: _LatestSplit = field(default_factory=_LatestSplit)

    def split(self, config: Config, fold: Fold, stage: Stage) -> Split:
        ranking = config.task == "ranking"

        def cut() -> Split:
            if stage == "test":
                return self.parts.cut(config.split, fold, ranking)
            train = self.parts.training(config.split, fold, ranking)
            return cut_validation(train, self.inner_split(config), fold.seed)

        return self._latest.get((config.split, ranking, fold, stage), cut)

    def training(self, config: Config, fold: Fold) -> Ratings:
        if fold.all_data:
            return self.parts.training(config.split, fold, config.task == "ranking")
        return self.split(config, fold, "test").train

    def inner_split(self, config: Config) -> SplitConfig:
        """How validation parts are cut."""
        kind = self.parts.test_file_kind if config.split.kind == "files" else config.split.kind
        return structs.replace(config.split, kind=kind, repeats=1)

    def task(self, config: Config, fold: Fold, stage: Stage) -> Task:
        split, everyone = self.split(config, fold, stage), self.parts.testable.user_ids
        everyone = split.held_out.user_ids if stage == "validation" else everyone
        on_step = partial(self.progress, f"Listing for the {stage} part")
        return TASKS[config.task](config, split, fold.seed, everyone, self.threads, on_step)

    def context(self, case: Case, train: Ratings, label: str) -> Context:
        config, seed = case.config, case.fold.seed
        on_step = partial(self.progress, f"{label} on {len(train):,} rows, seed {seed}")
        context = Context(
            seed, self.threads, on_step, self.inner_split(config), engine=config.engine
        )
        if config.task == "rating":
            return context
        relevant = lowest_relevant(config.ranking.relevant, scale_of(config, train))
        return replace(context, relevant=relevant, query_time=config.ranking.query_time)

    def fit(self, case: Case, params: Params, train: Ratings, cached: bool = True) -> Fitted:
        fit = partial(cached_fit, self.work_dir / "fits") if cached else new_fit
        context = self.context(case, train, case.base.label)
        return fit(case.base, params, train, scale_of(case.config, train), context)

    def correction_context(
        self, case: Case, params: Params, train: Ratings, spec: ModelSpec
    ) -> CorrectionContext:
        return CorrectionContext(
            **vars(self.context(case, train, case.name(spec).label)),
            refit=partial(self.fit, case, params),
            refits=case.base.traits.refits,
            history=case.config.history,
        )

    def correct(
        self, case: Case, params: Params, base: Fitted, spec: ModelSpec, setting: Params
    ) -> tuple[Any, float]:
        """The corrector, and the seconds that it would take with no stored fit to draw on."""
        context, extra = self.correction_context(case, params, base.train, spec), 0.0

        def refit(train: Ratings) -> Fitted:
            nonlocal extra
            with stopwatch() as waited:
                fitted = context.refit(train)
            extra += fitted.seconds - waited.seconds
            return fitted

        correction = correction_of(spec, setting, case.fold.seed)
        with exclusive(spec), stopwatch() as watch:
            corrector = correction.fit(base, replace(context, refit=refit))
        return corrector, max(watch.seconds + extra, 0)

    def require_room(self, plan: Plan) -> None:
        ratings = self.parts.ratings
        fits = [spec.build(spec.largest()).memory(ratings) for spec in plan.bases]
        if plan.config.engine == "surprise":
            from rlsvdpp.models.trainset import BYTES_PER_RATING  # It imports Surprise.

            fits = [size + BYTES_PER_RATING * len(ratings) for size in fits]
        at_once = sorted(fits * 2 * plan.config.split.repeats)[-self.threads :]
        require_memory(
            _SPLIT_BYTES_PER_RATING * len(ratings) + sum(at_once),
            f"Fitting {len(ratings):,} ratings",
            "Use fewer factors or ratings, or --jobs 1.",
        )
