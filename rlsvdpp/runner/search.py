"""A search asks for batches of settings, and is told their validation losses."""

import math
import warnings
from collections.abc import Generator, Sequence
from typing import Any

import msgspec

from rlsvdpp.runner.spaces import Range
from rlsvdpp.runner.specs import ModelSpec

_BATCH = 4
"""The same on any number of cores, so that the result is too."""
_RANDOM_TRIALS = 8


class Choice(msgspec.Struct, frozen=True):
    params: dict[str, Any]
    loss: float
    """NaN where there is none."""
    losses: list[float] = []
    """Of every setting that was tried, in turn."""


Search = Generator[list[dict[str, Any]], Sequence[Choice], Choice]


def search(spec: ModelSpec, trials: int, seed: int) -> Search:
    """Lists are tried in full, and ranges by Optuna's TPE. Each answer may add to its setting."""
    tried: list[Choice] = []
    # One fit passes through all the values of a staged parameter.
    staged = {
        name: dimension.high
        for name, dimension in spec.space.items()
        if isinstance(dimension, Range) and name == getattr(spec.traits, "staged", None)
    }
    space = {name: dimension for name, dimension in spec.space.items() if name not in staged}
    if not any(isinstance(dimension, Range) for dimension in space.values()):
        tried += yield [setting | staged for setting in spec.settings()]
    else:
        study, distributions = _study(space, seed)
        while len(tried) < trials:
            with warnings.catch_warnings(action="ignore"):
                asked = [study.ask(distributions) for _ in range(min(_BATCH, trials - len(tried)))]
            answers = yield [_setting(space, trial.params) | staged for trial in asked]
            for trial, answer in zip(asked, answers, strict=True):
                study.tell(trial, _worst_if_missing(answer))
            tried += answers
    best = min(tried, key=_worst_if_missing)
    return Choice(best.params, best.loss, [each.loss for each in tried])


def _worst_if_missing(choice: Choice) -> float:
    return math.inf if math.isnan(choice.loss) else choice.loss


def _setting(space: dict[str, Any], drawn: dict[str, Any]) -> dict[str, Any]:
    """Three digits are plenty, and can be typed into a config."""
    setting = {}
    for name, dimension in space.items():
        value = drawn[name]
        if not isinstance(dimension, Range):
            value = dimension[value]
        elif isinstance(value, float) and dimension.high - dimension.low > 0.1 * abs(value):
            value = min(max(float(f"{value:.3g}"), dimension.low), dimension.high)
        setting[name] = value
    return setting


def _study(space: dict[str, Any], seed: int) -> tuple[Any, dict[str, Any]]:
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    distributions: dict[str, Any] = {}
    for name, each in space.items():
        if isinstance(each, Range):
            kind: Any = IntDistribution if isinstance(each.low, int) else FloatDistribution
            distributions[name] = kind(each.low, each.high, log=each.log)
        else:
            distributions[name] = CategoricalDistribution(range(len(each)))
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.TPESampler(
            seed=seed % 2**32,
            n_startup_trials=_RANDOM_TRIALS,
            multivariate=True,
            constant_liar=True,
        )
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    return study, distributions
