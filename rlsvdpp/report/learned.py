"""What the built-in corrections learned, as tables: the Q-table's cells, and a trace's weights."""

from collections.abc import Iterator

import numpy as np

from rlsvdpp.corrections.qtable import QTable, reward_table
from rlsvdpp.corrections.trace import TraceWeights
from rlsvdpp.corrections.trace_state import FEATURES, GAPS
from rlsvdpp.report.output import Report, Row, Table
from rlsvdpp.report.wording import decimals, setting, signed
from rlsvdpp.runner.training import Trained
from rlsvdpp.runtime.arrays import Floats

_ACTIONS_PER_TABLE = 7  # What 80 columns hold.


def learned(model: Trained, title: str) -> Report:
    """Its rows are the cells, and its details sum them up."""
    if isinstance(model.corrector, QTable):
        return _q_table(model, model.corrector, title)
    if isinstance(model.corrector, TraceWeights):
        return _trace_weights(model.corrector, title)
    return Report([], [])


def _q_table(model: Trained, q: QTable, title: str) -> Report:
    levels, params = q.levels, model.candidate.params
    rewards, visits = reward_table(model.base, levels)
    values, digits = q.values.reshape(rewards.shape), decimals(model.base.train.values.std())
    cells: list[Row] = [
        {"alpha": params["alpha"], "gamma": params["gamma"]}
        | {"state": float(levels[s]), "action": float(levels[a]), "visits": int(visits[s, a])}
        | {"reward": float(rewards[s, a]) if visits[s, a] else None, "q": float(values[s, a])}
        for s, a in np.ndindex(values.shape)
    ]
    low, high, negative = float(values.min()), float(values.max()), int((values < 0).sum())
    notes = [
        f"α = {setting(params['alpha'])}, γ = {setting(params['gamma'])}.",
        f"Q spans {signed(low, digits)} to {signed(high, digits)}, and "
        f"{negative} of {values.size} cells are negative.",
    ]
    key = "Rows: the rating before last (state). Columns: the last rating (action)."
    tables = [
        *_grids(f"{title} mean reward", levels, rewards, digits, [key]),
        *_grids(f"{title} Q-table", levels, values, digits, notes),
    ]
    return Report(cells, tables, {"q_min": low, "q_max": high, "negative_cells": negative})


def _grids(
    title: str, levels: Floats, values: Floats, digits: int, notes: list[str]
) -> Iterator[Table]:
    def shown(value: float) -> str:
        return "" if np.isnan(value) else signed(value, digits)

    for first in range(0, len(levels), _ACTIONS_PER_TABLE):
        part = slice(first, first + _ACTIONS_PER_TABLE)
        yield Table(
            title + (" (continued)" if first else ""),
            ["State", *(f"{level:.4g}" for level in levels[part])],
            [[f"{s:.4g}", *map(shown, row[part])] for s, row in zip(levels, values, strict=True)],
            notes=notes if part.stop >= len(levels) else (),
        )


def _trace_weights(trace: TraceWeights, title: str) -> Report:
    cells: list[Row] = [
        {"pause": GAPS[p], "feature": FEATURES[f], "weight": float(trace.weights[p, f])}
        for p, f in np.ndindex(trace.weights.shape)
    ]
    by_signal: dict[str, Floats] = {}
    for feature, weights in zip(FEATURES, trace.weights.T, strict=True):
        signal, _, memory = feature.partition(", ")
        name = f"past {signal}" if memory else signal
        by_signal[name] = by_signal.get(name, 0) + weights
    rows = [[name, *(f"{w:+.3f}" for w in weights)] for name, weights in by_signal.items()]
    note = "Columns: the time gap since the last rating. Past signals sum their eight memories."
    return Report(cells, [Table(f"{title} weights", ["Signal", *GAPS], rows, notes=[note])])
