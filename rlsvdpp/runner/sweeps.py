"""Every combination of a grid, on validation and on test. Each split selects for itself."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np
from msgspec import structs

from rlsvdpp.config import Config, with_overrides
from rlsvdpp.config.data import DataConfig
from rlsvdpp.config.loading import grid_variants
from rlsvdpp.config.model_keys import owner_of
from rlsvdpp.evaluation.results import ModelName
from rlsvdpp.evaluation.task import Metric
from rlsvdpp.runner.evaluation import chosen_params
from rlsvdpp.runner.plans import Case, Plan, check_models, make_plans
from rlsvdpp.runner.pools import dask_pool, local_pool
from rlsvdpp.runner.selection import select, settled
from rlsvdpp.runner.specs import ModelSpec
from rlsvdpp.runner.trials import Outcome, Trial
from rlsvdpp.runner.worker import Worker
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import notes

MAX_VARIANTS = 10_000
MAX_ROWS = 2_000_000
COMPETING = ("engine", "tune.trials", "ranking.order", "bases", "corrections")
"""Any other key that is not a model's changes the problem, so its values do not compete."""


@dataclass(slots=True)
class SweepRow:
    name: ModelName
    plan: Plan
    values: dict[str, Any]
    """By dotted key: the grid's values, and its own models' listed ones."""
    own: dict[str, Any]
    """The correction's setting."""
    validation: list[float]
    """The loss on each fold, NaN where there is none; likewise the next two."""
    test: list[float]
    base_test: list[float]
    diverged: bool
    tuned: dict[str, Any]
    """What the first split chose from ranges."""
    splits_won: int = 0


@dataclass(frozen=True)
class Selection:
    """One model on one problem, where each split took its own winner."""

    rows: list[SweepRow]
    """The winner of each split."""
    problem: dict[str, Any]

    @property
    def test_loss(self) -> float:
        return fmean(row.test[k] for k, row in enumerate(self.rows))


@dataclass(frozen=True)
class Sweep:
    metric: Metric
    rows: list[SweepRow]
    selections: list[Selection]


def sweep(
    open_worker: Callable[[DataConfig], Worker],
    config: Config,
    plugins: Mapping[str, Any],
    scheduler: str | None = None,
) -> Sweep:
    # A model's keys become its own lists, so they are not crossed with another model's.
    crossed = with_overrides(config, {key: values for key, values in config.grid if owner_of(key)})
    if (count := math.prod(len(values) for _, values in crossed.grid)) > MAX_VARIANTS:
        raise _too_large(count, count)
    check_models(crossed, plugins)
    keys = [key for key, _ in crossed.grid]
    by_data: dict[DataConfig, list[Config]] = {}
    for variant in grid_variants(crossed):
        by_data.setdefault(variant.data, []).append(variant)
    rows: list[SweepRow] = []
    idle = [key for key, _ in config.grid]
    for number, (data, configs) in enumerate(by_data.items(), 1):
        worker = open_worker(data)
        plans = list(make_plans(configs, worker.parts, plugins, controls=False))
        idle = [key for key in idle if key == "slices" or not any(p.uses(key) for p in plans)]
        if idle and number == len(by_data):
            raise InputError(f"The grid varies {idle[0]}, which has no effect on these runs.")
        if len({row.plan.metric for row in rows[:1]} | {plan.metric for plan in plans}) > 1:
            raise InputError("A sweep has one metric, so its rows must share a task and a first k.")
        rows += _run(worker, plans, keys, scheduler)
    return Sweep(rows[0].plan.metric, rows, _selections(rows, keys))


def config_of(row: SweepRow) -> Config:
    """The config with which `evaluate` repeats a row."""
    name, specs = row.name, (*row.plan.bases, *row.plan.corrections)
    used = tuple(f"{s.section}." for s in specs if s.name in (name.base, name.correction))
    models = tuple(pair for pair in row.plan.config.models if pair[0].startswith(used))
    corrections = tuple(s.name for s in row.plan.corrections if s.name == name.correction)
    config = structs.replace(
        row.plan.config, bases=(name.base,), corrections=corrections, models=models
    )
    return with_overrides(config, {k: v for k, v in row.values.items() if owner_of(k)})


def _too_large(fits: int, rows: int) -> InputError:
    return InputError(
        f"The grid has {fits:,} combinations and {rows:,} rows or more; the limits are "
        f"{MAX_VARIANTS:,} for each base, and {MAX_ROWS:,}."
    )


def _narrowed(spec: ModelSpec, setting: Mapping[str, Any]) -> ModelSpec:
    return replace(spec, space={**spec.space, **{name: (v,) for name, v in setting.items()}})


def _run(
    worker: Worker, plans: list[Plan], keys: list[str], scheduler: str | None
) -> list[SweepRow]:
    n_fits = sum(max(base.n_settings for base in plan.bases) for plan in plans)
    n_rows = sum(
        sum(base.n_settings for base in plan.bases)
        * max([1, *(c.n_settings for c in plan.corrections)])
        for plan in plans
    )
    if n_fits > MAX_VARIANTS or n_rows > MAX_ROWS:
        raise _too_large(n_fits, n_rows)
    for plan in plans[:1] + plans[-1:] if scheduler is None else []:
        worker.require_room(plan)
    entries = [
        (plan, replace(case, base=_narrowed(case.base, setting)))
        for plan in plans
        for fold in plan.folds
        for case in plan.cases(fold)
        for setting in case.base.settings()
    ]
    cases = [case for _, case in entries]
    with local_pool(worker, plans) if scheduler is None else dask_pool(worker, scheduler) as pool:
        chosen = select(pool, cases)
        chosen = [o if o.diverged else settled(c, o) for c, o in zip(cases, chosen, strict=True)]
        tested = pool.run(list(map(_on_test, cases, chosen)), "Sweep")
    notes.info("Jobs: %d run, %d already finished", pool.trials_run, pool.trials_reused)
    groups: dict[Any, list[tuple[Plan, Case, Outcome, Outcome]]] = {}
    for (plan, case), choice, test in zip(entries, chosen, tested, strict=True):
        key = id(plan), case.base.name, repr(case.base.space)
        groups.setdefault(key, []).append((plan, case, choice, test))
    return [row for folds in groups.values() for row in _rows(folds, keys)]


def _on_test(case: Case, chosen: Outcome) -> Trial:
    """Of a correction with ranges, only the winner is scored."""
    corrections = tuple(
        _narrowed(spec, chosen.corrections[spec.name].params) if spec.has_ranges else spec
        for spec in case.corrections
        if not chosen.diverged
    )
    return Trial(replace(case, corrections=corrections), "test", chosen.base.params)


def _rows(
    folds: Sequence[tuple[Plan, Case, Outcome, Outcome]], keys: list[str]
) -> Iterator[SweepRow]:
    plan, case, first, _ = folds[0]
    diverged = any(chosen.diverged or tested.diverged for *_, chosen, tested in folds)
    shared = {key: attrgetter(key)(plan.config) for key in keys}
    shared |= {f"{case.base.section}.{k}": v for k, v in next(case.base.settings()).items()}
    base_test = [tested.base.loss for *_, tested in folds]
    for spec in case.corrections or [None]:
        settings = [{}] if spec is None or spec.has_ranges else list(spec.settings())
        losses = np.full((2, len(settings), len(folds)), np.nan)
        for k, (_, _, *outcomes) in enumerate([] if diverged else folds):
            for stage, outcome in enumerate(outcomes):
                choice = outcome.corrections[spec.name] if spec else outcome.base
                losses[stage, :, k] = choice.losses if len(settings) > 1 else choice.loss
        name, searched = case.name(spec), spec if spec and spec.has_ranges else None
        is_tuned = not diverged and (case.base.has_ranges or searched)
        tuned = chosen_params(case, first, searched) if is_tuned else {}
        for setting, validation, test in zip(settings, *losses.tolist(), strict=True):
            values = shared | {f"{spec.section}.{k}": v for k, v in setting.items() if spec}
            own = {**spec.fixed, **setting} if spec else {}
            yield SweepRow(name, plan, values, own, validation, test, base_test, diverged, tuned)


def _selections(rows: list[SweepRow], keys: list[str]) -> list[Selection]:
    apart = [key for key in keys if key not in COMPETING]
    contests: dict[Any, list[SweepRow]] = {}
    for row in rows:
        # Seeds are never selected among.
        problem = tuple(
            p for p in row.values.items() if p[0] in apart or p[0].endswith(".random_state")
        )
        if not row.diverged:
            contests.setdefault((row.name, problem), []).append(row)
    selections = []
    for (_, problem), rivals in contests.items():
        winners = [rivals[k] for k in np.argmin([row.validation for row in rivals], axis=0)]
        for row in winners:
            row.splits_won += 1
        selections.append(Selection(winners, dict(problem)))
    return selections
