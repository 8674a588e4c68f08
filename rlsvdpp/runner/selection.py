"""Choosing settings on validation, inside each split. Every command selects through this."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs

from rlsvdpp.models.contract import Params
from rlsvdpp.runner.plans import Case
from rlsvdpp.runner.pools import Job, Pool
from rlsvdpp.runner.search import Choice, search
from rlsvdpp.runner.trials import Outcome, Trial
from rlsvdpp.runner.worker import Worker
from rlsvdpp.runtime.errors import DivergedError, InputError


def select(pool: Pool, cases: Sequence[Case], prefit: bool = False) -> list[Outcome]:
    """The base's setting comes first, and then each correction's on that base.

    With `prefit`, the final fits share the cores with that last step, and go into the cache.
    """
    searched = _search_bases(pool, cases)
    params = [
        searched[k].base.params if k in searched else next(case.base.settings())
        for k, case in enumerate(cases)
    ]
    trials = {
        k: Trial(case, "validation", params[k])
        for k, case in enumerate(cases)
        if k not in searched or (case.corrections and not searched[k].problem)
    }
    fits = {
        k: partial(_prefit, case=case, params=params[k])
        for k, case in enumerate(cases)
        if prefit and case.base.traits.can_be_saved()
    }
    # Fold by fold, since a worker keeps one split.
    places = {fold: n for n, fold in enumerate(dict.fromkeys(case.fold for case in cases))}
    jobs: list[tuple[int, bool, Job]] = [(k, False, trial) for k, trial in trials.items()]
    jobs += [(k, True, fit) for k, fit in fits.items()]
    jobs.sort(key=lambda job: (places[cases[job[0]].fold], job[1]))
    outcomes = dict(searched)
    for (k, is_fit, _), done in zip(
        jobs, pool.run([job[2] for job in jobs], "Fitting"), strict=True
    ):
        pool.fits_reused[k, "test" if is_fit else "validation"] = done if is_fit else done.reused
        if not is_fit:
            outcomes[k] = structs.replace(done, base=searched[k].base) if k in searched else done
    return [outcomes[k] for k in range(len(cases))]


def settled(case: Case, outcome: Outcome) -> Outcome:
    """Data too small for a validation part will do, as long as there is nothing to choose."""
    if not outcome.problem:
        return outcome
    if outcome.diverged or any(spec.has_choice for spec in (case.base, *case.corrections)):
        raise (DivergedError if outcome.diverged else InputError)(outcome.problem)
    return unvalidated(case)


def unvalidated(case: Case) -> Outcome:
    only = {spec.name: Choice(next(spec.settings()), math.nan) for spec in case.corrections}
    return Outcome(Choice(next(case.base.settings()), math.nan), only)


def _prefit(worker: Worker, case: Case, params: Params) -> bool:
    return worker.fit(case, params, worker.training(case.config, case.fold)).reused


def _search_bases(pool: Pool, cases: Sequence[Case]) -> dict[int, Outcome]:
    """All searches step together, so that their trials fill the cores or the cluster."""
    searches = {
        k: search(case.base, case.config.tune.trials, case.fold.seed)
        for k, case in enumerate(cases)
        if case.base.has_choice
    }
    batches = {k: next(steps) for k, steps in searches.items()}
    found: dict[int, Outcome] = {}
    while batches:
        trials = [
            Trial(replace(cases[k], corrections=()), "validation", params, searching=True)
            for k, batch in batches.items()
            for params in batch
        ]
        outcomes = iter(pool.run(trials, "Tuning"))
        for k in list(batches):
            own = [next(outcomes) for _ in batches[k]]
            try:
                batches[k] = searches[k].send([outcome.base for outcome in own])
            except StopIteration as finished:
                del batches[k]
                best = finished.value
                found[k] = (
                    structs.replace(own[0], base=best) if math.isnan(best.loss) else Outcome(best)
                )
    return found
