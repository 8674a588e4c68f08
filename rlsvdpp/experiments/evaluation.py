"""Choose on validation, score on test, and say how sure each gain is."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from statistics import fmean, stdev
from typing import Any

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.config.schema import QConfig
from rlsvdpp.corrections.catalogue import CORRECTIONS, NONE
from rlsvdpp.datasets.splits import Fold, folds_of
from rlsvdpp.experiments.evidence import Evidence, Finding
from rlsvdpp.experiments.jobs import Job, Scores
from rlsvdpp.experiments.planning import (
    best_setting,
    model_name,
    require_room,
    tasks_of,
    validation_job,
)
from rlsvdpp.experiments.pools import Task, local_pool, run_all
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


def evaluate(bench: Workbench, config: Config, keep_predictions: bool = False) -> Evaluation:
    """`config` has been resolved for the bench's ratings."""
    require_room(config, bench)
    folds = folds_of(config.split, config.seed)
    cases: list[tuple[Fold, str]] = list(product(folds, config.bases))
    with local_pool(bench, config.engine) as submit:
        # The final fits need no setting, so they share the cores with validation.
        first: dict[Any, Task[Any]] = {}
        for fold in folds:
            jobs = [validation_job(config, fold, base) for base in config.bases]
            jobs = [job for job in jobs if job.corrections]
            first |= zip([(fold, job.base) for job in jobs], tasks_of(jobs), strict=True)
            for base in config.bases:
                first[fold, base, "fit"] = partial(_fit, config=config, fold=fold, base=base)
            first[fold] = partial(fold_references, config=config, fold=fold)
        early = dict(zip(first, run_all(bench, submit, [*first.values()], "Fitting"), strict=True))

        choices: dict[tuple[Fold, str, str], tuple[QConfig, float | None]] = {
            (*case, name): best_setting(early[case], name, config.q)
            if CORRECTIONS[name].has_settings
            else (config.q, None)
            for case, name in product(cases, config.corrections or ())
        }
        jobs = [
            Job(
                config,
                fold,
                "test",
                base,
                tuple((name, choices[fold, base, name][0]) for name in config.corrections or ()),
                "predictions" if keep_predictions else "users",
            )
            for fold, base in cases
        ]
        scores = dict(zip(cases, run_all(bench, submit, tasks_of(jobs), "Scoring"), strict=True))

    reused = [early[*case, "fit"] for case in cases]
    reused += [early[case].reused for case in cases if case in early]
    notes.info(
        "Fits: %d new, %d reused from %s", reused.count(False), sum(reused), bench.work_dir / "fits"
    )
    fold_rows = [
        _fold_row(
            fold, base, name, scores[fold, base], *choices.get((fold, base, name), (config.q, None))
        )
        for (fold, base), name in product(cases, [NONE, *(config.corrections or ())])
    ]
    evidence = Evidence.gather(config, [[scores[fold, b] for b in config.bases] for fold in folds])
    return Evaluation(
        config,
        results=_mean_rows(fold_rows, evidence),
        folds=fold_rows,
        references=[{"seed": fold.seed, "fold": fold.index, **early[fold]} for fold in folds],
        order={} if evidence is None else evidence.on_order(config),
        scores=scores,
    )


def _fit(bench: Workbench, config: Config, fold: Fold, base: str) -> bool:
    return bench.fit(config, base, bench.split(config, fold, "test").train, fold.seed).reused


def _fold_row(
    fold: Fold,
    base: str,
    correction: str,
    scores: Scores,
    q: QConfig,
    validation_rmse: float | None,
) -> Row:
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
