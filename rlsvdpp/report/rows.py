"""Typed results as the plain rows of CSV, JSON and DataFrames."""

from collections.abc import Mapping
from math import inf
from typing import Any

from rlsvdpp.config.registry import NONE, SHOWN_PARAMETERS
from rlsvdpp.datasets.sources import Dataset
from rlsvdpp.evaluation.results import ModelName, Result
from rlsvdpp.evaluation.task import Metric
from rlsvdpp.runtime.text import encodable


def describe(dataset: Dataset) -> dict[str, Any]:
    """What identifies the data. Checksums cover the ratings, not the form of their file."""
    test = {} if dataset.test is None else {"test_checksum": dataset.test.checksum}
    checksums = {"checksum": dataset.ratings.checksum, **test}
    return {"name": dataset.name, "synthetic": dataset.synthetic, **checksums}


def names(name: ModelName) -> dict[str, Any]:
    return {"model": name.label, "base": name.base, "correction": name.correction}


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With text in place of what JSON cannot hold: infinity, and bytes that are not UTF-8."""
    return {
        key: encodable(str(value)) if isinstance(value, str) or value in (inf, -inf) else value
        for key, value in settings.items()
    }


def shown(name: ModelName, params: Mapping[str, Any]) -> dict[str, Any]:
    return {key: None if name.correction == NONE else params.get(key) for key in SHOWN_PARAMETERS}


def result_row(result: Result, metric: Metric, data: str) -> dict[str, Any]:
    gain_low, gain_high = result.gain_interval or (None, None)
    low, high = result.interval or (None, None)
    return (
        names(result.name)
        | dict(result.values)
        | {"gain": result.gain, "gain_low": gain_low, "gain_high": gain_high}
        | {"fit_seconds": result.seconds}
        | shown(result.name, result.params)
        | {f"validation_{metric.name}": result.validation}
        | ({} if result.std is None else {f"{metric.name}_std": result.std})
        | {f"{metric.name}_low": low, f"{metric.name}_high": high}
        | {"best": result.best, "tied": result.tied, "data": data, "params": plain(result.params)}
    )
