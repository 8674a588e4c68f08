"""The tables and rows of `evaluate`, for one data set or several."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rlsvdpp.config.registry import NONE, SHOWN_PARAMETERS
from rlsvdpp.evaluation.results import Result, Standings, mean_results
from rlsvdpp.evaluation.task import Metric
from rlsvdpp.report.findings import advice, digits_for, findings, mean_references, verdict
from rlsvdpp.report.output import Report, Table
from rlsvdpp.report.rows import result_row, shown
from rlsvdpp.report.wording import figure, heading, protocol, setting, signed
from rlsvdpp.runner.evaluation import Evaluation

Evaluated = tuple[Mapping[str, Any], Evaluation]
"""With the description of its data."""
_JOINED = ("comparisons", "slices", "folds", "fold_references")


def evaluation_report(evaluated: Sequence[Evaluated]) -> Report:
    reports = [_single(*each) for each in evaluated]
    if len(reports) == 1:
        return reports[0]
    metric = evaluated[0][1].plan.metric
    columns = {data["name"]: evaluation.standings for data, evaluation in evaluated}
    checksums = [f"{data['name']}: checksum {data['checksum'][:12]}." for data, _ in evaluated]
    title = f"{heading(metric.name)}: {protocol(evaluated[0][1].plan)}"
    details = {key: [row for each in reports for row in each.details[key]] for key in _JOINED}
    apart = [{k: v for k, v in each.details.items() if k not in _JOINED} for each in reports]
    data = [each.pop("data") | each for each in apart]
    verdicts = [f"{data['name']}: {verdict(each)}" for data, each in evaluated if verdict(each)]
    tables = [_side_by_side(title, columns, metric, [*verdicts, *checksums])]
    tables += [table for each in reports for table in each.tables[1:]]
    rows = [row for each in reports for row in each.results]
    return Report(rows, tables, {"data": data, "metric": metric.name, **details})


def _single(data: Mapping[str, Any], evaluation: Evaluation) -> Report:
    plan, standings, name = evaluation.plan, evaluation.standings, data["name"]
    config, metric = plan.config, plan.metric
    tables = [_main_table(f"{name}: {protocol(plan)}", evaluation)]
    for kind in config.slices:
        parts = {label: each for (own, label), each in evaluation.slices.items() if own == kind}
        unit = "test ratings" if config.task == "rating" else "test users"
        sizes = ", ".join(
            f"{each.results[0].count:,.0f} ({label})" for label, each in parts.items()
        )
        title = f"{name}: {heading(metric.name)} by {kind}"
        tables.append(_side_by_side(title, parts, metric, [f"{unit.capitalize()}: {sizes}."]))
    unsure = ("_low", "_high", "best", "tied")
    details = {
        "data": dict(data),
        "task": config.task,
        "metric": metric.name,
        "engine": config.engine,
        "history": config.history,
        "verdict": verdict(evaluation) or next(iter(advice(evaluation)), None),
        "order_helped": {model.base: found == "helped" for model, found in standings.order.items()},
        "notes": [*tables[0].notes, *tables[0].advice],
        "references": mean_references(evaluation),
        "comparisons": [{"data": name} | asdict(each) for each in standings.comparisons],
        "slices": [
            {"slice": kind, "value": label, "count": result.count}
            | result_row(result, metric, name)
            for (kind, label), part in evaluation.slices.items()
            for result in part.results
        ],
        "folds": [
            {"seed": fold.seed, "fold": fold.index}
            | {k: v for k, v in result_row(result, metric, name).items() if not k.endswith(unsure)}
            for fold, scores in evaluation.scores.items()
            for result in mean_results([scores], metric)
        ],
        "fold_references": [
            {"seed": fold.seed, "fold": fold.index, **found, "data": name}
            for fold, found in evaluation.references.items()
        ],
    }
    rows = [result_row(result, metric, name) for result in standings.results]
    return Report(rows, tables, details)


def _mark(result: Result) -> str:
    return "best" if result.best else "tied" if result.tied else ""


def _interval(ends: tuple[float, float] | None, style: Callable[..., str], digits: int) -> str:
    return f"[{style(ends[0], digits)}, {style(ends[1], digits)}]" if ends else ""


def _main_table(title: str, evaluation: Evaluation) -> Table:
    results, metric = evaluation.standings.results, evaluation.plan.metric
    digits = digits_for(metric, results[0].values[metric.name])
    columns = {"Model": [result.name.label for result in results]}
    for key, symbol in SHOWN_PARAMETERS.items():
        columns[symbol] = [setting(shown(result.name, result.params)[key]) for result in results]
    columns["Valid."] = [figure(result.validation, digits) for result in results]
    main, is_rating = heading(metric.name), evaluation.plan.config.task == "rating"
    for key in results[0].values:
        if not key.startswith(("precision", "hit", "mrr")):  # CSV and JSON have them all.
            columns[heading(key)] = [figure(result.values[key], digits) for result in results]
        if key == metric.name:
            columns["SD"] = [figure(result.std, digits) for result in results]
            if not is_rating:
                columns["95% interval"] = [_interval(r.interval, figure, digits) for r in results]
    if is_rating:
        gains = [
            (r.gain, r.gain_interval) if r.name.correction != NONE else (None, None)
            for r in results
        ]
        columns["Gain"] = [signed(gain, digits) for gain, _ in gains]
        columns["95% interval"] = [_interval(ends, signed, digits) for _, ends in gains]
    columns["Fit s"] = [figure(result.seconds, 1) for result in results]
    columns = {key: cells for key, cells in columns.items() if any(cells)}
    place = list(columns).index(main)
    marks = {(k, place): _mark(r) for k, r in enumerate(results) if _mark(r) and len(results) > 1}
    cells = list(zip(*columns.values(), strict=True))
    return Table(title, [*columns], cells, 1, findings(evaluation), advice(evaluation), marks)


def _side_by_side(
    title: str, columns: Mapping[str, Standings], metric: Metric, notes: Sequence[str]
) -> Table:
    """Models by data sets, or by slices."""
    labels = [*dict.fromkeys(r.name.label for each in columns.values() for r in each.results)]
    cells, marks = [[label] + [""] * len(columns) for label in labels], {}
    for column, each in enumerate(columns.values(), 1):
        digits = digits_for(metric, each.results[0].values[metric.name])
        for result in each.results:
            row = labels.index(result.name.label)
            cells[row][column] = figure(result.values[metric.name], digits)
            if _mark(result) and len(labels) > 1:
                marks[row, column] = _mark(result)
    return Table(title, ["Model", *columns], cells, 1, notes, marks=marks)
