"""Choose on validation, score on test, and say how sure each gain is."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.config.schema import QConfig
from rlsvdpp.corrections.catalogue import NONE
from rlsvdpp.datasets.splits import Fold, folds_of
from rlsvdpp.experiments.evidence import Evidence, Finding
from rlsvdpp.experiments.jobs import Detail, Job, Scores
from rlsvdpp.experiments.planning import (
    best_setting,
    model_name,
    require_room,
    tasks_of,
    validation_job,
)
from rlsvdpp.experiments.pools import Submit, Task, local_pool, run_all
from rlsvdpp.experiments.references import fold_references
from rlsvdpp.experiments.workbench import Workbench
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.progress import notes

Row = dict[str, Any]


@dataclass(frozen=True)
class Evaluation:
    config: Config
    results: list[Row]
    """One row for each model: its mean over folds."""
    folds: list[Row]
    references: list[Row]
    """One row for each fold."""
    order: dict[str, Finding]
    """For each base that ran with `q` and `shuffled`."""
    scores: dict[tuple[Fold, str], Scores]


class _Choice(NamedTuple):
    name: str
    q: QConfig
    validation_rmse: float | None = None
    """None for a correction without settings."""


def evaluate(bench: Workbench, config: Config, keep_predictions: bool = False) -> Evaluation:
    """`config` has been resolved for the bench's ratings."""
    require_room(config, bench)
    folds = folds_of(config.split, config.seed)
    cases: list[tuple[Fold, str]] = list(product(folds, config.bases))
    detail: Detail = "predictions" if keep_predictions else "users"
    with local_pool(bench, config.engine) as submit:
        validated, references = _fit_and_validate(bench, submit, config, folds)
        choices = {case: _choices(config, validated.get(case)) for case in cases}
        jobs = [
            Job(
                config,
                fold,
                "test",
                base,
                tuple((c.name, c.q) for c in choices[fold, base]),
                detail,
            )
            for fold, base in cases
        ]
        scores = dict(zip(cases, run_all(bench, submit, tasks_of(jobs), "Scoring"), strict=True))
    fold_rows = [
        _fold_row(*case, choice, scores[case])
        for case in cases
        for choice in [_Choice(NONE, config.q), *choices[case]]
    ]
    evidence = Evidence.gather(config, [[scores[fold, b] for b in config.bases] for fold in folds])
    return Evaluation(
        config,
        results=_mean_rows(fold_rows, evidence),
        folds=fold_rows,
        references=references,
        order={} if evidence is None else evidence.on_order(config),
        scores=scores,
    )


def _fit_and_validate(
    bench: Workbench, submit: Submit, config: Config, folds: list[Fold]
) -> tuple[dict[tuple[Fold, str], Scores], list[Row]]:
    """Each (fold, base)'s validation scores, and each fold's references.

    The final fits need no setting, so they share the cores with validation, and are stored.
    """
    tasks: dict[Job | Fold, Task[Any]] = {}
    for fold in folds:
        jobs = [validation_job(config, fold, base) for base in config.bases]
        jobs = [job for job in jobs if job.corrections]
        jobs += [Job(config, fold, "test", base) for base in config.bases]
        tasks |= zip(jobs, tasks_of(jobs), strict=True)
        tasks[fold] = partial(fold_references, config=config, fold=fold)
    done = dict(zip(tasks, run_all(bench, submit, [*tasks.values()], "Fitting"), strict=True))
    scores = {job: result for job, result in done.items() if isinstance(job, Job)}
    reused = sum(result.reused for result in scores.values())
    notes.info(
        "Fits: %d new, %d reused from %s", len(scores) - reused, reused, bench.work_dir / "fits"
    )
    return (
        {
            (job.fold, job.base): result
            for job, result in scores.items()
            if job.stage == "validation"
        },
        [{"seed": fold.seed, "fold": fold.index, **done[fold]} for fold in folds],
    )


def _choices(config: Config, validation: Scores | None) -> list[_Choice]:
    return [
        _Choice(name, *best_setting(validation, name, config.q))
        if validation and name in validation.rmse
        else _Choice(name, config.q)
        for name in config.corrections or ()
    ]


def _fold_row(fold: Fold, base: str, choice: _Choice, scores: Scores) -> Row:
    correction, q, validation_rmse = choice
    tuned = validation_rmse is not None
    return {
        "seed": fold.seed,
        "fold": fold.index,
        "model": model_name(base, correction),
        "base": base,
        "correction": correction,
        "rmse": float(scores.rmse[correction][0]),
        "mae": float(scores.mae[correction][0]),
        "gain": float(scores.rmse[NONE][0] - scores.rmse[correction][0]),
        "fit_seconds": scores.seconds[correction],
        "alpha": q.alpha[0] if tuned else None,
        "gamma": q.gamma[0] if tuned else None,
        "validation_rmse": validation_rmse,
    }


def _mean_rows(fold_rows: list[Row], evidence: Evidence | None) -> list[Row]:
    by_model: dict[tuple[str, str], list[Row]] = {}
    for row in fold_rows:
        by_model.setdefault((row["base"], row["correction"]), []).append(row)
    results = []
    for (base, name), rows in by_model.items():
        column = {key: [row[key] for row in rows] for key in rows[0]}
        low, high = (None, None) if evidence is None else evidence.gain(base, name)
        # Each fold chooses on its own validation part, since it holds other folds' test ratings.
        [((alpha, gamma), _)] = Counter((row["alpha"], row["gamma"]) for row in rows).most_common(1)
        results.append(
            {key: rows[0][key] for key in ("model", "base", "correction")}
            | {key: fmean(column[key]) for key in ("rmse", "mae", "gain")}
            | {"gain_low": low, "gain_high": high, "fit_seconds": fmean(column["fit_seconds"])}
            | {"alpha": alpha, "gamma": gamma}
            | {"validation_rmse": None if alpha is None else fmean(column["validation_rmse"])}
            | ({"rmse_std": stdev(column["rmse"])} if len(rows) > 1 else {})
        )
    return results


def prediction_blocks(bench: Workbench, evaluation: Evaluation) -> Iterator[dict[str, Array]]:
    """For each fold, columns with a row for each test rating. Needs `keep_predictions`."""
    config = evaluation.config
    folds = folds_of(config.split, config.seed)
    for fold in folds:
        test = bench.split(config, fold, "test").held_out
        block: dict[str, Array] = {
            "user": test.user_ids[test.users],
            "item": test.item_ids[test.items],
            "time": np.full(len(test), np.nan) if test.times is None else test.times,
            "rating": test.values,
        }
        spreads = {}
        for base in config.bases:
            scores = evaluation.scores[fold, base]
            for name, values in scores.predictions.items():
                block[base if name == NONE else f"{base}+{name}"] = values
            if scores.predictive_std is not None:
                spreads[f"{base}_std"] = scores.predictive_std
        block |= spreads
        if len(folds) > 1:
            block |= {"seed": np.full(len(test), fold.seed), "fold": np.full(len(test), fold.index)}
        yield block
