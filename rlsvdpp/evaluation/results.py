"""Typed results, and the way to them from each fold's scores."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from statistics import fmean, stdev
from typing import Any, Literal

import numpy as np

from rlsvdpp.config.registry import NONE
from rlsvdpp.evaluation.bootstrap import Resamples, holm, resample
from rlsvdpp.evaluation.task import Measure, Metric
from rlsvdpp.runtime.arrays import Floats

Slice = tuple[str, str]
ALL: Slice = ("", "")
Finding = Literal["helped", "not by time", "unproven"]
LEVEL = 0.05


@dataclass(frozen=True)
class ModelName:
    label: str
    base: str
    correction: str = NONE
    is_control: bool = False

    @property
    def column(self) -> str:
        return self.base if self.correction == NONE else f"{self.base}+{self.correction}"


@dataclass(frozen=True)
class Score:
    """One model on one fold's test part."""

    measures: Mapping[Slice, Measure]
    params: Mapping[str, Any] = field(default_factory=dict)
    validation: float | None = None
    seconds: float | None = None
    probe: tuple[str, Floats, Floats] | None = None
    """For a control of order: its subject, and that one's sums with and without order."""


Scores = Mapping[ModelName, Score]


@dataclass(frozen=True)
class Result:
    """One model's mean over folds."""

    name: ModelName
    values: Mapping[str, float]
    gain: float
    """Over its base. Above zero is better, whatever the metric."""
    params: Mapping[str, Any]
    """The commonest, where the folds chose differently."""
    validation: float | None
    seconds: float | None
    count: float
    """The test rows or users that the main metric is a mean of."""
    std: float | None
    interval: tuple[float, float] | None = None
    gain_interval: tuple[float, float] | None = None
    best: bool = False
    tied: bool = False


@dataclass(frozen=True)
class Comparison:
    model: str
    versus: str
    metric: str
    difference: float
    low: float
    high: float
    p: float


@dataclass(frozen=True)
class Standings:
    results: list[Result]
    comparisons: list[Comparison]
    order: dict[ModelName, Finding]
    """For each model whose use of order a control tested."""


def mean_results(folds: Sequence[Scores], metric: Metric, part: Slice = ALL) -> list[Result]:
    def main(name: ModelName) -> list[float]:
        return [fold[name].measures[part].values[metric.name] for fold in folds]

    results = []
    for name in folds[0]:
        scores = [fold[name] for fold in folds]
        measures = [score.measures[part] for score in scores]
        plain = main(_sibling(folds[0], name, NONE))
        [(commonest, _)] = Counter(repr(score.params) for score in scores).most_common(1)
        results.append(
            Result(
                name,
                {key: fmean(each.values[key] for each in measures) for key in measures[0].values},
                fmean(metric.sign * (a - b) + 0.0 for a, b in zip(plain, main(name), strict=True)),
                next(score.params for score in scores if repr(score.params) == commonest),
                _mean([score.validation for score in scores]),
                _mean([score.seconds for score in scores]),
                fmean(round(each.counts.sum()) for each in measures),
                stdev(main(name)) if len(folds) > 1 else None,
            )
        )
    return results


def standings(folds: Sequence[Scores], metric: Metric, seed: int, part: Slice = ALL) -> Standings:
    folds = [fold for fold in folds if part in next(iter(fold.values())).measures]
    results = mean_results(folds, metric, part)
    sums: dict[Hashable, list[Floats]] = {}
    for fold in folds:
        for name, score in fold.items():
            sums.setdefault(name, []).append(score.measures[part].sums)
            if score.probe and part == ALL:
                sums.setdefault((name, "ordered"), []).append(score.probe[1])
                sums.setdefault((name, "unordered"), []).append(score.probe[2])
    counts = [fold[results[0].name].measures[part].counts for fold in folds]
    resamples = resample(sums, counts, metric.power, seed)
    if resamples is None:
        return Standings(results, [], {})
    shifts = {
        name: np.mean([f[name].measures[part].shifts for f in folds], axis=0) for name in folds[0]
    }
    comparisons = _comparisons(results, resamples, metric, shifts)
    best = min(results, key=lambda result: metric.sign * result.values[metric.name]).name
    tied = {
        ({each.model, each.versus} - {best.label}).pop()
        for each in comparisons
        if best.label in (each.model, each.versus) and each.p >= LEVEL
    }
    for k, result in enumerate(results):
        name = result.name
        gain = _gain(resamples, metric, name, _sibling(folds[0], name, NONE))
        result = replace(result, interval=resamples.interval(name), gain_interval=gain)
        results[k] = replace(result, best=name == best, tied=name.label in tied)
    order = _on_order(folds[0], resamples, metric) if part == ALL else {}
    return Standings(results, comparisons, order)


def _mean(values: list[Any]) -> float | None:
    return None if None in values else fmean(values)


def _sibling(fold: Scores, name: ModelName, correction: str) -> ModelName:
    return next(each for each in fold if (each.base, each.correction) == (name.base, correction))


def _gain(
    resamples: Resamples, metric: Metric, model: Hashable, rival: Hashable
) -> tuple[float, float]:
    return resamples.interval(*((rival, model) if metric.sign > 0 else (model, rival)))


def _comparisons(
    results: list[Result], resamples: Resamples, metric: Metric, shifts: Mapping[ModelName, Floats]
) -> list[Comparison]:
    """A fit's luck with an item is shared by its raters, so variance clusters by items too.

    Var = by users + by items − by rows (Cameron, Gelbach and Miller 2011).
    """
    found = []
    for a, b in combinations(results, 2):
        difference = a.values[metric.name] - b.values[metric.name]
        by_items, by_rows = ((shifts[a.name] - shifts[b.name]) ** 2).sum(axis=1).tolist()
        tested = resamples.test(a.name, b.name, difference, by_items - by_rows)
        found.append(Comparison(a.name.label, b.name.label, metric.name, difference, *tested))
    adjusted = holm([each.p for each in found])
    return [replace(each, p=p) for each, p in zip(found, adjusted, strict=True)]


def _on_order(fold: Scores, resamples: Resamples, metric: Metric) -> dict[ModelName, Finding]:
    """Order helped if the subject beats its base, every control, and itself without order."""
    findings: dict[ModelName, Finding] = {}
    for control, score in fold.items():
        if score.probe is None:
            continue
        subject = _sibling(fold, control, score.probe[0])
        own = (name for name in fold if name.base == control.base and name != subject)
        rivals = [name for name in own if name.is_control or name.correction == NONE]
        if any(_gain(resamples, metric, subject, rival)[0] <= 0 for rival in rivals):
            findings[subject] = "unproven"
        else:
            low, _ = _gain(resamples, metric, (control, "ordered"), (control, "unordered"))
            findings[subject] = "helped" if low > 0 else "not by time"
    return findings
