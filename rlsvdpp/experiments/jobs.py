"""The unit of work: one base model and its corrections, scored on one held-out part."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.config.schema import QConfig
from rlsvdpp.corrections.base import Shifts
from rlsvdpp.corrections.catalogue import NONE
from rlsvdpp.corrections.controls import Shuffled
from rlsvdpp.corrections.qtable import QTable
from rlsvdpp.datasets.queries import codes_in
from rlsvdpp.datasets.splits import Fold, Split
from rlsvdpp.experiments.metrics import MAX_GROUPS, grid_errors
from rlsvdpp.experiments.workbench import Stage, Workbench, view_of
from rlsvdpp.models.base import UncertainModel
from rlsvdpp.runtime.arrays import Floats

Detail = Literal["totals", "users", "predictions"]


@dataclass(frozen=True)
class Job:
    config: Config
    fold: Fold
    stage: Stage
    base: str
    corrections: tuple[tuple[str, QConfig], ...] = ()
    """Each correction with its grid of settings."""
    detail: Detail = "totals"
    """How much to keep. Each includes those before it, for a correction's first setting."""


@dataclass
class Scores:
    """Each dictionary has a key for each correction, and `none` for the base itself."""

    rmse: dict[str, Floats] = field(default_factory=dict)
    mae: dict[str, Floats] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    user_errors: dict[str, Floats] = field(default_factory=dict)
    """Sums of squared errors, indexed alike in every fold."""
    probe_errors: dict[str, Floats] = field(default_factory=dict)
    """The same for the Q-table, given its `true` predecessors and `drawn` ones, without ties."""
    predictions: dict[str, Floats] = field(default_factory=dict)
    user_counts: Floats | None = None
    predictive_std: Floats | None = None
    reused: bool = False


def run_job(bench: Workbench, job: Job) -> Scores:
    split = bench.split(job.config, job.fold, job.stage)
    fit = bench.fit(job.config, job.base, split.train, job.fold.seed)
    # Learning comes first, so that its arrays and the view's are not held at once.
    learned = {name: bench.learn(fit, name, q) for name, q in job.corrections}
    fit = replace(fit, base=replace(fit.base))  # A copy without the cached rewards.
    view = view_of(fit, split) if job.corrections else None
    predictions = fit.base.predict(split.queries) if view is None else view.predictions
    truth, scale = split.held_out.values, fit.base.scale
    scores = Scores(reused=fit.reused)
    if job.detail != "totals":
        by_user = _user_sums(bench, split)
        scores.user_counts = by_user(np.ones(len(truth)))
    if job.detail == "predictions" and isinstance(fit.base.model, UncertainModel):
        scores.predictive_std = fit.base.model.predictive_std(split.queries)

    def record(name: str, shifts: Shifts, seconds: float) -> None:
        scores.rmse[name], scores.mae[name] = grid_errors(predictions, shifts, scale, truth)
        scores.seconds[name] = fit.seconds + seconds
        if job.detail != "totals":
            corrected = shifts.applied(predictions, scale)
            scores.user_errors[name] = by_user((corrected - truth) ** 2)
            if job.detail == "predictions":
                scores.predictions[name] = corrected

    record(NONE, Shifts.constant(0.0, len(truth)), 0.0)
    for name, (correction, seconds) in learned.items():
        assert view is not None
        shifts = correction.shifts(view)
        record(name, shifts, seconds)
        if isinstance(correction, QTable) and job.detail != "totals":
            untied = view.pauses() != 0
            probes = {"true": shifts, "drawn": Shuffled(correction, job.fold.seed).shifts(view)}
            for key, probe in probes.items():
                errors = (probe.applied(predictions, scale) - truth) ** 2
                scores.probe_errors[key] = by_user(errors * untied)
    return scores


def _user_sums(bench: Workbench, split: Split) -> Callable[[Floats], Floats]:
    everyone = bench.parts.testable.user_ids
    groups = (codes_in(everyone, split.held_out.user_ids) % MAX_GROUPS)[split.held_out.users]
    size = min(len(everyone), MAX_GROUPS)
    return lambda values: np.asarray(np.bincount(groups, values, size), np.float64)
