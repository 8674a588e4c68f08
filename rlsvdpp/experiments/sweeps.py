"""An α × γ grid for each base fit, crossed with a grid over any other config keys."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, product
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from rlsvdpp.config import Config, with_overrides
from rlsvdpp.config.data import DataConfig
from rlsvdpp.corrections.catalogue import CORRECTIONS, NONE
from rlsvdpp.corrections.qtable import settings_of
from rlsvdpp.datasets.sources import Dataset
from rlsvdpp.datasets.splits import folds_of
from rlsvdpp.experiments.evaluation import Row
from rlsvdpp.experiments.jobs import Job, run_job
from rlsvdpp.experiments.planning import require_room, resolved
from rlsvdpp.experiments.pools import as_finished, dask_pool, local_pool
from rlsvdpp.experiments.store import recall, stored_path
from rlsvdpp.experiments.workbench import Stage, Workbench, recipe_for
from rlsvdpp.models.catalogue import BASES
from rlsvdpp.runtime.archive import write_arrays
from rlsvdpp.runtime.arrays import Floats
from rlsvdpp.runtime.errors import DivergedError, InputError
from rlsvdpp.runtime.progress import notes

Rmses = dict[str, Floats]
"""Each correction's RMSE for each setting; NaN where the base diverged."""

MAX_VARIANTS = 10_000
MAX_ROWS = 2_000_000
_STAGES: tuple[Stage, ...] = ("validation", "test")


@dataclass(frozen=True)
class Sweep:
    rows: list[Row]
    grid_keys: list[str]
    selected: list[tuple[Row, Config]]
    """Each selected row, with the config that `evaluate` repeats it from."""
    datasets: list[Dataset]


def sweep(
    open_data: Callable[[DataConfig], tuple[Dataset, Workbench]],
    config: Config,
    scheduler: str | None = None,
) -> Sweep:
    keys, variants = _variants(config)
    rows: list[tuple[Row, Config]] = []
    datasets = []
    for data in dict.fromkeys(variant.data for variant in variants):
        dataset, bench = open_data(data)
        datasets.append(dataset)
        configs = [resolved(variant, bench) for variant in variants if variant.data == data]
        jobs = {job: _result_path(bench, job) for variant in configs for job in _jobs(variant)}
        results = _results(bench, jobs, scheduler)
        for variant in configs:
            by_job = {job: results[jobs[job]] for job in _jobs(variant)}
            rows += [(row, variant) for row in _rows(variant, keys, by_job)]
    _mark_selected([row for row, _ in rows], keys)
    selected = [(row, _config_of(row, variant)) for row, variant in rows if row["selected"]]
    return Sweep([row for row, _ in rows], keys, selected, datasets)


def _variants(config: Config) -> tuple[list[str], list[Config]]:
    exact = dict(config.grid)
    # α and γ need no fit of their own, so they join the grid that one pass covers.
    for key in exact.keys() & {"q.alpha", "q.gamma"}:
        config = with_overrides(config, {key: list(chain.from_iterable(exact.pop(key)))})
    for key in exact:
        section = key.partition(".")[0]
        if section in BASES and section not in config.bases and "bases" not in exact:
            raise InputError(f"The grid varies {key}, but {section} is not among the bases.")
    count = math.prod(map(len, exact.values()))
    n_rows = count * len(settings_of(config.q)) * len(config.bases)
    if count > MAX_VARIANTS or n_rows > MAX_ROWS:
        raise InputError(
            f"The grid has {count:,} combinations and {n_rows:,} rows; the limits are "
            f"{MAX_VARIANTS:,} and {MAX_ROWS:,}."
        )
    overrides = (dict(zip(exact, values, strict=True)) for values in product(*exact.values()))
    return list(exact), list(dict.fromkeys(with_overrides(config, each) for each in overrides))


def _jobs(config: Config) -> Iterator[Job]:
    corrections = tuple((name, config.q) for name in config.corrections or ())
    for fold, stage, base in product(folds_of(config.split, config.seed), _STAGES, config.bases):
        yield Job(config, fold, stage, base, corrections)


def _result_path(bench: Workbench, job: Job) -> Path:
    """Jobs that differ only in another base's settings share one result."""
    config, parts = job.config, bench.parts
    data = (parts.ratings.checksum, parts.testable.checksum, config.data.scale, config.split)
    work = (job.fold, job.stage, recipe_for(config, job.base, job.fold.seed), job.corrections)
    return stored_path(bench.work_dir / "scores", job.base, data, work, config.history)


def _results(bench: Workbench, jobs: dict[Job, Path], scheduler: str | None) -> dict[Path, Rmses]:
    """Results are stored here as they arrive, so a sweep resumes wherever its jobs ran."""
    distinct = {path: job for job, path in jobs.items()}
    recalled = {path: recall(path, partial(_whole, job=job)) for path, job in distinct.items()}
    results = {path: rmses for path, rmses in recalled.items() if rmses is not None}
    missing = [path for path in distinct if path not in results]
    notes.info("Jobs: %d to run, %d already finished", len(missing), len(results))
    if not missing:
        return results
    configs = {distinct[path].config for path in missing}
    if scheduler is None:
        for config in configs:
            require_room(config, bench)
    engine = "surprise" if any(config.engine == "surprise" for config in configs) else "fast"
    with local_pool(bench, engine) if scheduler is None else dask_pool(bench, scheduler) as submit:
        tasks = [partial(_rmses, job=distinct[path]) for path in missing]
        for position, rmses in as_finished(bench, submit, tasks, "Sweep"):
            write_arrays(missing[position], rmses)
            results[missing[position]] = rmses
    return results


def _whole(arrays: Mapping[str, Floats], job: Job) -> Rmses:
    return {name: arrays[name] for name in [NONE, *dict(job.corrections)]}


def _rmses(bench: Workbench, job: Job) -> Rmses:
    try:
        return run_job(bench, job).rmse
    except DivergedError:
        names = [NONE, *dict(job.corrections)]
        return {name: np.full(len(_settings(job.config, name)), np.nan) for name in names}


def _settings(config: Config, correction: str) -> Sequence[tuple[float | None, float | None]]:
    tuned = correction != NONE and CORRECTIONS[correction].has_settings
    return settings_of(config.q) if tuned else [(None, None)]


def _rows(config: Config, keys: list[str], results: dict[Job, Rmses]) -> Iterator[Row]:
    grid_values = {key: reduce(getattr, key.split("."), config) for key in keys}

    def folds(base: str, stage: Stage, name: str) -> Floats:
        """Shape (settings, folds)."""
        cases = [rmses for job, rmses in results.items() if (job.base, job.stage) == (base, stage)]
        return np.array([rmses[name] for rmses in cases]).T

    for base, name in product(config.bases, config.corrections or [NONE]):
        validation, test = (folds(base, stage, name) for stage in _STAGES)
        plain = folds(base, "test", NONE)
        diverged = bool(np.isnan(validation).any() or np.isnan(test).any())
        figures = {
            "validation_rmse": validation.tolist(),
            "rmse": test.tolist(),
            "gain": (plain - test).tolist(),
            "base_rmse": np.broadcast_to(plain, test.shape).tolist(),
        }
        for position, (alpha, gamma) in enumerate(_settings(config, name)):
            means = {k: None if diverged else fmean(each[position]) for k, each in figures.items()}
            setting = {"base": base, "correction": name, "alpha": alpha, "gamma": gamma}
            yield setting | grid_values | means | {"selected": False, "diverged": diverged}


def _defines_problem(key: str) -> bool:
    """Rows that differ in such a key were scored on different ratings, so they do not compete."""
    return key.startswith(("data.", "split."))


def _is_seed(key: str) -> bool:
    return key == "seed" or key.endswith(".random_state")


def _mark_selected(rows: list[Row], keys: list[str]) -> None:
    """The lowest validation RMSE wins. Seeds are averaged over, never selected among."""
    contest_keys = ["base", "correction", *filter(_defines_problem, keys)]
    entry_keys = ["alpha", "gamma", *(key for key in keys if not _is_seed(key))]
    contests: dict[Any, dict[Any, list[Row]]] = {}
    for row in rows:
        entries = contests.setdefault(tuple(row[key] for key in contest_keys), {})
        entries.setdefault(tuple(row[key] for key in entry_keys), []).append(row)
    for entries in contests.values():
        sound = [entry for entry in entries.values() if not any(row["diverged"] for row in entry)]
        for row in min(sound, key=lambda e: fmean(r["validation_rmse"] for r in e), default=[]):
            row["selected"] = True


def _config_of(row: Row, variant: Config) -> Config:
    corrections = () if row["correction"] == NONE else (row["correction"],)
    config = msgspec.structs.replace(variant, bases=(row["base"],), corrections=corrections)
    if row["alpha"] is None:
        return config
    return with_overrides(config, {"q.alpha": row["alpha"], "q.gamma": row["gamma"]})
