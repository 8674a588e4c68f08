"""The tables of `train-svdpp` and `train-q`."""

from collections.abc import Iterator, Sequence

import numpy as np

from rlsvdpp.corrections.qtable import QTable, reward_table
from rlsvdpp.corrections.trace import Trace
from rlsvdpp.corrections.trace_state import FEATURES, PAUSES
from rlsvdpp.experiments.evaluation import Row
from rlsvdpp.experiments.planning import model_name
from rlsvdpp.experiments.training import Trained
from rlsvdpp.report.output import Report, Table
from rlsvdpp.report.wording import figure, setting, signed
from rlsvdpp.runtime.arrays import Floats

_ACTIONS_PER_TABLE = 7  # What 80 columns hold.


def fits_report(models: Sequence[Trained], data_name: str) -> Report:
    rows = [_summary(model) for model in models]
    cells = [
        [
            row["model"],
            row["engine"],
            "reused" if row["reused"] else "new",
            f"{row['ratings']:,}",
            f"{row['fit_seconds']:.1f}",
        ]
        for row in rows
    ]
    places = [f"{row['model']} is stored in {row['path']}" for row in rows]
    headings = ["Model", "Engine", "Fit", "Ratings", "Fit s"]
    return Report(rows, [Table(f"{data_name}: base models", headings, cells, 3, places)])


def corrections_report(models: Sequence[Trained], data_name: str) -> Report:
    rows: list[Row] = []
    tables: list[Table] = []
    summaries = [_summary(model) for model in models]
    for model, summary in zip(models, summaries, strict=True):
        title = f"{data_name}: {summary['model']}"
        if isinstance(model.correction, QTable):
            cells, shown = _q_table(model, model.correction, summary, title)
        else:
            assert isinstance(model.correction, Trace)
            cells, shown = _trace_weights(model.correction, title)
        rows += [{key: summary[key] for key in ("base", "correction")} | cell for cell in cells]
        tables += shown
    return Report(rows, tables, {"models": summaries})


def _summary(model: Trained) -> Row:
    fit = model.fit
    summary = {
        "model": model_name(fit.recipe.base, model.correction_name),
        "base": fit.recipe.base,
        "correction": model.correction_name,
        "engine": fit.recipe.engine,
        "ratings": len(fit.base.train),
        "fit_seconds": fit.seconds,
        "reused": fit.reused,
        "path": str(fit.path),
    }
    if isinstance(model.correction, QTable) and model.setting is not None:
        values = model.correction.values
        summary |= {
            "alpha": model.setting.alpha[0],
            "gamma": model.setting.gamma[0],
            "validation_rmse": model.validation_rmse,
            "q_min": float(values.min()),
            "q_max": float(values.max()),
            "negative_cells": int((values < 0).sum()),
        }
    return summary


def _q_table(model: Trained, q: QTable, summary: Row, title: str) -> tuple[list[Row], list[Table]]:
    levels = q.levels
    rewards, visits = reward_table(model.fit.base, levels)
    values = q.values.reshape(rewards.shape)
    cells = [
        {"alpha": summary["alpha"], "gamma": summary["gamma"]}
        | {"state": float(levels[s]), "action": float(levels[a]), "visits": int(visits[s, a])}
        | {"reward": float(rewards[s, a]) if visits[s, a] else None, "q": float(values[s, a])}
        for s, a in np.ndindex(values.shape)
    ]
    chosen = summary["validation_rmse"]
    notes = [
        f"α = {setting(summary['alpha'])}, γ = {setting(summary['gamma'])}"
        + ("" if chosen is None else f", chosen on validation (RMSE {figure(chosen)})")
        + f"; {summary['engine']} engine.",
        f"Q spans {signed(summary['q_min'])} to {signed(summary['q_max'])}, and "
        f"{summary['negative_cells']} of {values.size} cells are negative.",
    ]
    key = "Rows: the rating before last (state). Columns: the last rating (action)."
    return cells, [
        *_grids(f"{title} mean reward", levels, rewards, [key]),
        *_grids(f"{title} Q-table", levels, values, notes),
    ]


def _grids(title: str, levels: Floats, values: Floats, notes: list[str]) -> Iterator[Table]:
    def shown(value: float) -> str:
        return "" if np.isnan(value) else signed(value)

    for first in range(0, len(levels), _ACTIONS_PER_TABLE):
        part = slice(first, first + _ACTIONS_PER_TABLE)
        yield Table(
            title + (" (continued)" if first else ""),
            ["State", *(f"{level:.4g}" for level in levels[part])],
            [[f"{s:.4g}", *map(shown, row[part])] for s, row in zip(levels, values, strict=True)],
            notes=notes if part.stop >= len(levels) else (),
        )


def _trace_weights(trace: Trace, title: str) -> tuple[list[Row], list[Table]]:
    cells = [
        {"pause": PAUSES[p], "feature": FEATURES[f], "weight": float(trace.weights[p, f])}
        for p, f in np.ndindex(trace.weights.shape)
    ]
    by_signal: dict[str, Floats] = {}
    for feature, weights in zip(FEATURES, trace.weights.T, strict=True):
        signal, _, memory = feature.partition(", ")
        name = f"past {signal}" if memory else signal
        by_signal[name] = by_signal.get(name, 0) + weights
    rows = [[name, *(f"{w:+.3f}" for w in weights)] for name, weights in by_signal.items()]
    note = "Columns: the pause since the last rating. Past signals sum their eight memories."
    return cells, [Table(f"{title} weights", ["Signal", *PAUSES], rows, notes=[note])]
