"""One trial: a setting of a base, and its corrections' searches, on one held-out part."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from rlsvdpp.datasets.splits import EmptyPartError
from rlsvdpp.evaluation.task import Task, scale_of
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runner.cache import path_for
from rlsvdpp.runner.fits import correction_of
from rlsvdpp.runner.plans import Case
from rlsvdpp.runner.search import Choice, search
from rlsvdpp.runner.specs import ModelSpec
from rlsvdpp.runner.worker import Stage, Worker
from rlsvdpp.runtime.errors import DivergedError

_STAGE_GROWTH = 1.1
_PATIENCE = 1.15
"""A staged fit stops when it has gone this many times as far as its best stage, and 5 further."""


class Outcome(msgspec.Struct, frozen=True):
    base: Choice
    corrections: dict[str, Choice] = {}
    reused: bool = False
    problem: str = ""
    """Why there are no losses."""
    diverged: bool = False


@dataclass(frozen=True)
class Trial:
    case: Case
    stage: Stage
    params: dict[str, Any]
    searching: bool = False
    """Its fit is one of many and not worth keeping, and it may stop at the best stage."""

    def path(self, worker: Worker) -> Path:
        """Trials that differ only in another model's settings share one outcome."""
        case, config, parts = self.case, self.case.config, worker.parts
        data = parts.ratings.checksum, parts.testable.checksum, config.data.scale
        split = msgspec.structs.replace(config.split, repeats=1), case.fold, self.stage
        protocol = config.task, config.ranking, config.engine, config.history, config.tune
        base = (
            case.base.identity,
            self.params,
            self._is_staged and case.base.space[case.base.traits.staged],
        )
        corrections = [(spec.name, spec.identity, spec.space) for spec in case.corrections]
        folder = worker.work_dir / "scores"
        return path_for(folder, case.base.kind, data, split, protocol, base, corrections)

    def __call__(self, worker: Worker) -> Outcome:
        case = self.case
        try:
            task = worker.task(case.config, case.fold, self.stage)
            if self._is_staged:
                return Outcome(self._best_stage(worker, task))
            base = worker.fit(case, self.params, task.split.train, cached=not self.searching)
            chosen = {
                spec.name: self._choose(worker, task, base, spec) for spec in case.corrections
            }
            return Outcome(Choice(self.params, task.loss(base)), chosen, base.reused)
        except (DivergedError, EmptyPartError) as error:
            diverged = isinstance(error, DivergedError)
            if not diverged and self.stage == "test":
                raise
            return Outcome(Choice(self.params, math.nan), problem=str(error), diverged=diverged)

    @property
    def _is_staged(self) -> bool:
        spec = self.case.base
        dimension = spec.space.get(spec.traits.staged, ())
        return self.searching and not isinstance(dimension, tuple) and spec.source is None

    def _best_stage(self, worker: Worker, task: Task) -> Choice:
        spec, train = self.case.base, task.split.train
        name, scale = spec.traits.staged, scale_of(task.config, train)
        best, due = Choice(self.params, math.nan), spec.space[name].low  # type: ignore[union-attr]
        stages = spec.build(self.params).stages(train, worker.context(self.case, train, spec.label))
        for stage, scorer in stages:
            if stage < min(due, self.params[name]):
                continue
            loss, due = task.loss(Fitted(scorer(), train, scale)), stage * _STAGE_GROWTH
            if not loss >= best.loss:
                best = Choice(self.params | {name: stage}, loss)
            elif stage > _PATIENCE * best.params[name] + 5:
                break
        return best

    def _choose(self, worker: Worker, task: Task, base: Fitted, spec: ModelSpec) -> Choice:
        case = self.case
        context = worker.correction_context(case, self.params, base.train, spec)
        steps = search(spec, case.config.tune.trials, case.fold.seed)
        batch = next(steps)
        while True:
            settings = [correction_of(spec, params, case.fold.seed) for params in batch]
            losses = task.losses(base, settings, context)
            try:
                batch = steps.send(list(map(Choice, batch, losses)))
            except StopIteration as finished:
                return finished.value
