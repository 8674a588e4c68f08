"""Choose on validation, score on test, and say how sure each difference is."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.config.registry import NONE, built_in_class
from rlsvdpp.datasets.splits import EmptyPartError, Fold
from rlsvdpp.evaluation.outside import OutsideRows
from rlsvdpp.evaluation.results import ALL, ModelName, Score, Slice, Standings, standings
from rlsvdpp.evaluation.slices import slice_masks
from rlsvdpp.evaluation.task import Block, Measure, Task, lowest_relevant, scale_of
from rlsvdpp.models.contract import Context
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runner.plans import Case, Plan
from rlsvdpp.runner.pools import local_pool
from rlsvdpp.runner.search import Choice
from rlsvdpp.runner.selection import select, settled
from rlsvdpp.runner.specs import ModelSpec
from rlsvdpp.runner.trials import Outcome
from rlsvdpp.runner.worker import Stage, Worker
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import notes

Tested = tuple[dict[ModelName, Score], dict[str, Any]]
"""Scores, and the outputs that were to be kept, by column."""


@dataclass(frozen=True)
class Evaluation:
    plan: Plan
    standings: Standings
    slices: dict[Slice, Standings]
    scores: dict[Fold, dict[ModelName, Score]]
    references: dict[Fold, dict[str, float]]
    selections: list[tuple[Case, Outcome]]
    outputs: dict[Fold, dict[str, Any]]


def evaluate(
    worker: Worker, plan: Plan, outside: Mapping[str, OutsideRows], keep_outputs: bool = False
) -> Evaluation:
    config, cases = plan.config, [case for fold in plan.folds for case in plan.cases(fold)]
    names = [
        case.name(spec) for case in plan.cases(plan.folds[0]) for spec in (None, *case.corrections)
    ]
    labels = [name.label for name in names] + list(outside)
    if len(set(labels)) < len(labels) or outside.keys() & {name.column for name in names}:
        raise InputError(f"Two models have the same name, among {', '.join(labels)}. Rename one.")
    worker.require_room(plan)
    # A file that misses test rows is refused before any fit.
    theirs = {fold: _test_outside(worker, config, fold, outside) for fold in plan.folds if outside}
    with local_pool(worker, [plan]) as pool:
        outcomes = list(map(settled, cases, select(pool, cases, prefit=True)))
        selections = list(zip(cases, outcomes, strict=True))
        jobs: dict[Any, Any] = {}
        for case, outcome in selections:
            jobs[case.fold, case.base.name] = partial(
                _test, case=case, chosen=outcome, keep=keep_outputs
            )
            jobs[case.fold] = partial(references, config=config, fold=case.fold, stage="test")
        done = dict(zip(jobs, pool.run([*jobs.values()], "Scoring"), strict=True))
    reused = sum(pool.fits_reused.values())
    new = len(pool.fits_reused) - reused
    notes.info("Fits: %d new, %d reused from %s", new, reused, worker.work_dir / "fits")
    scores, outputs = {}, {}
    for fold in plan.folds:
        tested = [done[fold, base.name] for base in plan.bases] + (
            [theirs[fold]] if outside else []
        )
        scores[fold] = {name: score for own, _ in tested for name, score in own.items()}
        outputs[fold] = {column: output for _, own in tested for column, output in own.items()}
    folds = list(scores.values())
    parts = dict.fromkeys(part for fold in folds for part in fold[names[0]].measures)
    by_part = {part: standings(folds, plan.metric, config.seed, part) for part in parts}
    fold_references = {fold: done[fold] for fold in plan.folds}
    return Evaluation(plan, by_part.pop(ALL), by_part, scores, fold_references, selections, outputs)


def output_blocks(worker: Worker, evaluation: Evaluation) -> Iterator[Block]:
    """Every test prediction, or every list. It needs `keep_outputs`."""
    for fold, outputs in evaluation.outputs.items():
        last = sorted(outputs, key=lambda column: column.endswith("_std"))
        task = worker.task(evaluation.plan.config, fold, "test")
        for block in task.exported({column: outputs[column] for column in last}):
            size = len(block["user"])
            place = {"seed": np.full(size, fold.seed), "fold": np.full(size, fold.index)}
            yield {**block, **place} if len(evaluation.outputs) > 1 else block


def references(worker: Worker, config: Config, fold: Fold, stage: Stage) -> dict[str, float]:
    """What the simplest models score, and the parts' sizes."""
    try:
        task = worker.task(config, fold, stage)
        train, metric = task.split.train, task.metric(config)
        scale, found = scale_of(config, train), {}
        context = Context(relevant=lowest_relevant(config.ranking.relevant, scale))
        for name, (kind, params) in task.references.items():
            base = Fitted(built_in_class(kind)(**params).fit(train, context), train, scale)
            found[f"{name}_{metric.name}"] = metric.sign * task.loss(base)
        return found | task.sizes()
    except EmptyPartError:
        if stage == "test":
            raise
        return {}


def chosen_params(case: Case, chosen: Outcome, spec: ModelSpec | None = None) -> dict[str, Any]:
    """Every parameter that is not at its default: the base's, and then the correction's."""
    params = {**case.base.fixed, **chosen.base.params}
    own = {} if spec is None else {**spec.fixed, **chosen.corrections[spec.name].params}
    return {f"{case.base.name}.{k}" if k in own else k: v for k, v in params.items()} | own


def validation_score(choice: Choice, sign: int) -> float | None:
    return None if math.isnan(choice.loss) else sign * choice.loss


def _measures(task: Task, output: Any) -> dict[Slice, Measure]:
    masks = slice_masks(task.split, task.config.slices)
    measures = {ALL: task.measure(output)} | {part: task.measure(output, m) for part, m in masks}
    return {part: measure for part, measure in measures.items() if measure.counts.any()}


def _test(worker: Worker, case: Case, chosen: Outcome, keep: bool) -> Tested:
    task, params = worker.task(case.config, case.fold, "test"), chosen.base.params
    base, sign = worker.fit(case, params, task.split.train), task.metric(case.config).sign
    # Learning comes first, so that its arrays and the view's are not held at once.
    learned = {NONE: (None, 0.0)} | {
        spec.name: worker.correct(case, params, base, spec, chosen.corrections[spec.name].params)
        for spec in case.corrections
    }
    base, outputs, scores = replace(base), {}, {}  # A copy without the cached residuals.
    subjects = {spec.name: getattr(spec.traits, "subject", "") for spec in case.corrections}
    for spec in (None, *case.corrections):
        name = case.name(spec)
        corrector, seconds = learned[name.correction]
        outputs[name.correction] = task.run(base, corrector)
        choice = chosen.corrections[spec.name] if spec else chosen.base
        scores[name] = Score(
            _measures(task, outputs[name.correction]),
            chosen_params(case, chosen, spec),
            validation_score(choice, sign),
            base.seconds + seconds,
        )
        if not keep and name.correction not in subjects.values():
            del outputs[name.correction]
    for spec in case.corrections:
        if (subject := subjects[spec.name]) in outputs:
            control, name = spec.build(chosen.corrections[spec.name].params), case.name(spec)
            unordered = task.run(base, control.probe(base, learned[subject][0], case.fold.seed))
            rows = task.probed_rows(base, control)
            sums = (task.measure(output, rows).sums for output in (outputs[subject], unordered))
            scores[name] = replace(scores[name], probe=(subject, *sums))  # type: ignore[arg-type]
    if not keep:
        return scores, {}
    kept = {name.column: outputs[name.correction] for name in scores}
    if hasattr(base.scorer, "predictive_std") and case.config.task == "rating":
        kept[f"{case.base.name}_std"] = base.scorer.predictive_std(task.split.queries)
    return scores, kept


def _test_outside(
    worker: Worker, config: Config, fold: Fold, outside: Mapping[str, OutsideRows]
) -> Tested:
    task = worker.task(config, fold, "test")
    outputs = {name: task.read(name, rows.of_fold(fold)) for name, rows in outside.items()}
    return {ModelName(k, k): Score(_measures(task, v)) for k, v in outputs.items()}, outputs
