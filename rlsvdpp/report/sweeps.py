"""The table and rows of `sweep`."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from rlsvdpp.config.registry import SHOWN_PARAMETERS
from rlsvdpp.report.findings import digits_for
from rlsvdpp.report.output import Report, Row, Table
from rlsvdpp.report.rows import names, plain, shown
from rlsvdpp.report.wording import figure, heading, protocol, setting, settings, signed
from rlsvdpp.runner.sweeps import Sweep, SweepRow
from rlsvdpp.runtime.progress import counted

_MOST_ROWS_IN_FULL = 60
_BEST_ROWS_SHOWN = 5


def grid_keys(sweep: Sweep) -> list[str]:
    """The keys that vary, apart from the parameters that have columns of their own."""
    sections = {spec.section for row in sweep.rows for spec in row.plan.corrections}
    apart = {f"{section}.{name}" for section in sections for name in SHOWN_PARAMETERS}
    return [*dict.fromkeys(key for row in sweep.rows for key in row.values if key not in apart)]


def sweep_report(sweep: Sweep, datasets: Sequence[Mapping[str, Any]]) -> Report:
    metric, keys, plan = sweep.metric, grid_keys(sweep), sweep.rows[0].plan
    results = [_row(row, sweep, keys) for row in sweep.rows]
    pairs, validation = list(zip(sweep.rows, results, strict=True)), f"validation_{metric.name}"
    digits = digits_for(metric, next((row[metric.name] for row in results if row[metric.name]), 1))
    notes, advice = [f"* marks the best validation {heading(metric.name)} of a split."], []
    selections: list[dict[str, Any]] = [
        names(each.rows[0].name) | plain(each.problem) | {metric.name: metric.sign * each.test_loss}
        for each in sweep.selections
    ]
    if any(len(each.rows) > 1 for each in sweep.selections):
        notes.append(
            "Rows are means over splits. With each split's own winner, the test figure is:"
        )
        notes += [
            f"{', '.join(filter(None, [row['model'], settings(each.problem)]))}: "
            f"{figure(row[metric.name], digits)}."
            for each, row in zip(sweep.selections, selections, strict=True)
        ]
    if len(pairs) > _MOST_ROWS_IN_FULL:
        pairs = _best(pairs)
        notes.append(f"Shown: each model's best on validation, of {len(results):,} rows.")
        advice.append("--format csv and json give them all.")
    if diverged := sum(row.diverged for row in sweep.rows):
        notes.append(f"The base model diverged in {counted(diverged, 'row')}.")
    if any(row.plan.config.history == "revealed" for row, _ in pairs):
        notes.append("Under revealed history, corrections see earlier held-out ratings.")
    columns = {"Model": [row.name.label + "*" * flat["selected"] for row, flat in pairs]}
    # A space lets a heading wrap.
    words = {key: key.removeprefix("models.").replace(".", " ") for key in keys}
    words |= {k: v for k, v in SHOWN_PARAMETERS.items() if any(r[k] is not None for r in results)}
    columns |= {word: [setting(flat[key]) for _, flat in pairs] for key, word in words.items()}
    n_text = len(columns)
    columns["Validation"] = [
        "diverged" if row.diverged else figure(flat[validation], digits) for row, flat in pairs
    ]
    columns[f"Test {heading(metric.name)}"] = [figure(f[metric.name], digits) for _, f in pairs]
    if any(row.plan.corrections for row, _ in pairs):
        columns["Gain"] = [signed(flat["gain"], digits) for _, flat in pairs]
    varies = any(key.startswith(("split.", "data.", "seed", "engine")) for key in keys)
    title = ", ".join(dict.fromkeys(data["name"] for data in datasets)) + ": sweep"
    title += "" if varies else f", {protocol(plan)}"
    table = Table(title, [*columns], [*zip(*columns.values(), strict=True)], n_text, notes, advice)
    details = {"data": datasets[0], "metric": metric.name, "engine": plan.config.engine}
    several = {"datasets": datasets} if len(datasets) > 1 else {}
    return Report(results, [table], {**details, "selections": selections, **several})


def _row(row: SweepRow, sweep: Sweep, keys: list[str]) -> Row:
    name, sign = sweep.metric.name, sweep.metric.sign
    figures = {
        f"validation_{name}": sign * fmean(row.validation),
        name: sign * fmean(row.test),
        "gain": fmean(base - own for base, own in zip(row.base_test, row.test, strict=True)),
        f"base_{name}": sign * fmean(row.base_test),
    }
    return (
        {"base": row.name.base, "correction": row.name.correction}
        | shown(row.name, row.own)
        | plain({key: row.values.get(key) for key in keys})
        | {k: None if row.diverged or math.isnan(v) else v for k, v in figures.items()}
        | {"selected": row.splits_won > 0, "diverged": row.diverged, "splits_won": row.splits_won}
        | ({"params": plain(row.tuned)} if row.tuned else {})
    )


def _best(pairs: list[tuple[SweepRow, Row]]) -> list[tuple[SweepRow, Row]]:
    by_model: dict[Any, list[tuple[SweepRow, Row]]] = {}
    for pair in pairs:
        if not pair[0].diverged:
            by_model.setdefault(pair[0].name, []).append(pair)
    best = []
    for own in by_model.values():
        own.sort(key=lambda pair: (not pair[0].splits_won, fmean(pair[0].validation)))
        winners = sum(row.splits_won > 0 for row, _ in own)
        best += own[: min(max(winners, _BEST_ROWS_SHOWN), _MOST_ROWS_IN_FULL)]
    return best
