"""The table of `sweep`."""

import heapq

from rlsvdpp.config import Config
from rlsvdpp.datasets.splits import folds_of
from rlsvdpp.experiments.evaluation import Row
from rlsvdpp.experiments.planning import model_name
from rlsvdpp.experiments.sweeps import Sweep
from rlsvdpp.report.output import Report, Table
from rlsvdpp.report.wording import figure, protocol, setting, signed
from rlsvdpp.runtime.progress import counted

_MOST_ROWS_IN_FULL = 60
_BEST_ROWS_SHOWN = 5


def sweep_report(sweep: Sweep, config: Config, data_name: str) -> Report:
    rows, keys = sweep.rows, sweep.grid_keys
    notes = ["* marks the lowest validation RMSE."]
    if len(folds_of(config.split, config.seed)) > 1 or "seed" in keys:
        notes.append(
            "It is a mean over splits, whose validation parts hold each other's test ratings. "
            "For a figure to publish, use evaluate, which selects within each split."
        )
    if len(rows) > _MOST_ROWS_IN_FULL:
        rows = _best_rows(rows)
        notes.append(
            f"Shown: each model's best on validation, of {len(sweep.rows):,} rows. "
            "--format csv and json give them all."
        )
    if diverged := sum(row["diverged"] for row in sweep.rows):
        notes.append(f"The base model diverged in {counted(diverged, 'row')}.")
    if config.history == "revealed" or "history" in keys:
        notes.append("Under revealed history, corrections see earlier held-out ratings.")
    settings = {key: key.replace(".", " ") for key in keys}  # A space lets a heading wrap.
    if any(row["alpha"] is not None for row in rows):
        settings |= {"alpha": "α", "gamma": "γ"}
    cells = [
        [
            model_name(row["base"], row["correction"]) + "*" * row["selected"],
            *(setting(row[key]) for key in settings),
            "diverged" if row["diverged"] else figure(row["validation_rmse"]),
            figure(row["rmse"]),
            signed(row["gain"]),
        ]
        for row in rows
    ]
    varies = any(key.startswith(("split.", "data.", "seed", "engine")) for key in keys)
    title = f"{data_name}: sweep" + ("" if varies else f", {protocol(config)}")
    headings = ["Model", *settings.values(), "Validation", "Test RMSE", "Gain"]
    return Report(sweep.rows, [Table(title, headings, cells, 1, notes)], {"engine": config.engine})


def _best_rows(rows: list[Row]) -> list[Row]:
    by_model: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        if not row["diverged"]:
            by_model.setdefault((row["base"], row["correction"]), []).append(row)
    return [
        row
        for own in by_model.values()
        for row in heapq.nsmallest(
            max(_BEST_ROWS_SHOWN, sum(row["selected"] for row in own)),
            own,
            key=lambda row: (not row["selected"], row["validation_rmse"]),
        )
    ]
