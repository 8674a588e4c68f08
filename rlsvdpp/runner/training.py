"""Comparing models on validation, and fitting the ones to keep."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rlsvdpp.datasets.splits import Fold
from rlsvdpp.evaluation.results import ModelName
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runner.evaluation import chosen_params, references, validation_score
from rlsvdpp.runner.plans import Case, Plan
from rlsvdpp.runner.pools import local_pool
from rlsvdpp.runner.selection import select, settled, unvalidated
from rlsvdpp.runner.specs import ModelSpec
from rlsvdpp.runner.trials import Outcome
from rlsvdpp.runner.worker import Worker
from rlsvdpp.runtime.errors import InputError


@dataclass(frozen=True)
class Candidate:
    case: Case
    chosen: Outcome
    correction: ModelSpec | None
    validation: float | None

    @property
    def name(self) -> ModelName:
        return self.case.name(self.correction)

    @property
    def params(self) -> dict[str, Any]:
        return chosen_params(self.case, self.chosen, self.correction)


@dataclass(frozen=True)
class Trained:
    candidate: Candidate
    base: Fitted
    corrector: Any


@dataclass(frozen=True)
class Training:
    plan: Plan
    candidates: list[Candidate]
    references: dict[str, float]
    """On validation."""
    models: list[Trained]


def train(
    worker: Worker, plan: Plan, all_data: bool, *, plain: bool, keep_all: bool, scored: bool = True
) -> Training:
    """On the first fold's training part unless `all_data`. It never scores the test part.

    `plain` lets a base compete with its corrections. Without `keep_all` only the best is fitted,
    and without `scored`, a lone model with nothing to choose skips validation.
    """
    worker.require_room(plan)
    fold, sign = Fold(plan.config.seed, all_data=all_data), plan.metric.sign
    cases = plan.cases(fold)
    entries = [
        (k, spec)
        for k, case in enumerate(cases)
        for spec in [None] * (plain or not case.corrections) + [*case.corrections]
    ]
    keep_all = keep_all or len(entries) == 1
    with local_pool(worker, [plan]) as pool:
        if scored or not keep_all or any(s.has_choice for s in (*plan.bases, *plan.corrections)):
            outcomes = list(map(settled, cases, select(pool, cases, prefit=keep_all)))
        else:
            outcomes = list(map(unvalidated, cases))
        job = partial(references, config=plan.config, fold=fold, stage="validation")
        [simple] = pool.run([job], "References") if scored else [{}]
        candidates = []
        for k, spec in entries:
            choice = outcomes[k].corrections[spec.name] if spec else outcomes[k].base
            candidates.append(
                Candidate(cases[k], outcomes[k], spec, validation_score(choice, sign))
            )
        if not keep_all and candidates[0].validation is None:
            raise InputError("There are too few rows to choose a model on. Name one with --base.")
        best = min(
            candidates, key=lambda c: math.inf if c.validation is None else sign * c.validation
        )
        models = [fit_candidate(worker, each) for each in (candidates if keep_all else [best])]
    for k, model in enumerate(models):  # Its fit may be one that this very run has stored.
        if not pool.fits_reused.get((cases.index(model.candidate.case), "test"), True):
            models[k] = replace(model, base=replace(model.base, reused=False))
    return Training(plan, candidates, simple, models)


def fit_candidate(worker: Worker, candidate: Candidate, cached: bool = False) -> Trained:
    case, chosen, spec = candidate.case, candidate.chosen, candidate.correction
    train, params = worker.training(case.config, case.fold), chosen.base.params
    base = worker.fit(case, params, train, cached=cached or case.base.traits.can_be_saved())
    if spec is None:
        return Trained(candidate, base, None)
    corrector, _ = worker.correct(case, params, base, spec, chosen.corrections[spec.name].params)
    return Trained(candidate, base, corrector)
