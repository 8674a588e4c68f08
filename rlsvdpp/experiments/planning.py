"""Checks that are made before any fit, and the choice of settings on validation."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from rlsvdpp.config import Config
from rlsvdpp.config.schema import QConfig
from rlsvdpp.corrections.catalogue import CORRECTIONS, NONE
from rlsvdpp.corrections.qtable import settings_of
from rlsvdpp.datasets.splits import Fold
from rlsvdpp.experiments.jobs import Job, Scores, run_job
from rlsvdpp.experiments.pools import Task
from rlsvdpp.experiments.workbench import Workbench, recipe_for
from rlsvdpp.models.catalogue import BASES
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import require_memory
from rlsvdpp.runtime.progress import notes

_SPLIT_BYTES_PER_RATING = 50


def model_name(base: str, correction: str) -> str:
    label = BASES[base].label
    return label if correction == NONE else CORRECTIONS[correction].label.format(label)


def resolved(config: Config, bench: Workbench) -> Config:
    """The config with its corrections settled for these ratings."""
    if config.grid:
        raise InputError("This config has a grid, which only sweep runs.")
    for key in config.idle_keys():
        notes.info("%s has no effect on a %s split.", key, config.split.kind)
    if bench.parts.has_times:
        return replace(config, corrections=("q",)) if config.corrections is None else config
    if config.corrections:
        raise InputError(
            f"The correction '{config.corrections[0]}' needs the order of each user's ratings, and "
            "these ratings have no time column. Name one in data.columns.time, or run the base "
            "models alone: with train-svdpp, or elsewhere with --set corrections=[]."
        )
    if config.corrections is None:
        notes.info("The ratings have no time column, so only the base models run.")
    return replace(config, corrections=())


def require_room(config: Config, bench: Workbench) -> None:
    ratings = bench.parts.ratings
    fits = [BASES[name].memory(ratings, recipe_for(config, name, 0)) for name in config.bases]
    at_once = sorted(fits * 2 * config.split.repeats)[-bench.threads :]
    require_memory(
        _SPLIT_BYTES_PER_RATING * len(ratings) + sum(at_once),
        f"Fitting {len(ratings):,} ratings",
        "Use fewer factors or ratings, or --jobs 1.",
    )


def validation_job(config: Config, fold: Fold, base: str) -> Job:
    """Scores each setting of the corrections that have settings."""
    tuned = [name for name in config.corrections or () if CORRECTIONS[name].has_settings]
    return Job(config, fold, "validation", base, tuple((name, config.q) for name in tuned))


def best_setting(validation: Scores, correction: str, grid: QConfig) -> tuple[QConfig, float]:
    """The grid narrowed to the setting with the lowest validation RMSE, and that RMSE."""
    best = int(np.argmin(validation.rmse[correction]))
    alpha, gamma = settings_of(grid)[best]
    return replace(grid, alpha=(alpha,), gamma=(gamma,)), float(validation.rmse[correction][best])


def tasks_of(jobs: Sequence[Job]) -> list[Task[Scores]]:
    return [partial(run_job, job=job) for job in jobs]
