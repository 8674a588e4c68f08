"""The tables and rows of `train` and its presets."""

from collections.abc import Mapping
from typing import Any

from rlsvdpp.report.findings import choices, digits_for, losers, reference_sentence
from rlsvdpp.report.learned import learned
from rlsvdpp.report.output import Report, Row, Table
from rlsvdpp.report.rows import names, plain, shown
from rlsvdpp.report.wording import figure, heading
from rlsvdpp.runner.training import Candidate, Training
from rlsvdpp.runtime.text import encodable


def training_report(
    training: Training, data: Mapping[str, Any], in_detail: bool, all_data: bool
) -> Report:
    """`in_detail`, the rows are what the corrections learned, and the models move to `models`."""
    metric, references = training.plan.metric, training.references
    rows = [_row(candidate, training) for candidate in training.candidates]
    scores = {c.name.label: c.validation for c in training.candidates if c.validation is not None}
    digits = digits_for(metric, next(iter(scores.values()), 1))
    notes = ["There are too few rows for a validation part."]
    if scores and references:
        lost = [*losers(scores, references, metric)]
        notes = [reference_sentence(references, metric, " on validation"), *lost]
    notes += choices(
        [*{c.case.base.name: (c.case, c.chosen) for c in training.candidates}.values()]
    )
    cells = [
        [
            row["model"],
            "" if row["reused"] is None else "reused" if row["reused"] else "new",
            figure(row[f"validation_{metric.name}"], digits),
            "" if row["ratings"] is None else f"{row['ratings']:,}",
            figure(row["fit_seconds"], 1),
        ]
        for row in rows
    ]
    is_contest = len(training.models) < len(rows)
    marks = {(k, 2): "best" for k, row in enumerate(rows) if row["selected"] and is_contest}
    stored = {m.candidate.case.base.label: m.base.path for m in training.models if m.base.path}
    places = [f"{label} is stored in {encodable(path)}" for label, path in stored.items()]
    headings = ["Model", "Final fit", f"Validation {heading(metric.name)}", "Rows", "Fit s"]
    title = f"{data['name']}: {training.plan.config.split.kind} split"
    tables = [Table(title, headings, cells, 2, notes, places, marks)]
    details: dict[str, Any] = {"data": dict(data), "metric": metric.name, "references": references}
    details |= {"notes": notes, "all_data": all_data}
    if not in_detail:
        return Report(rows, tables, details)
    found = [learned(m, f"{data['name']}: {m.candidate.name.label}") for m in training.models]
    cell_rows = [
        {"base": row["base"], "correction": row["correction"], **cell}
        for row, each in zip(rows, found, strict=True)
        for cell in each.results
    ]
    models = [{**row, **each.details} for row, each in zip(rows, found, strict=True)]
    tables = [table for each in found for table in each.tables] + tables
    return Report(cell_rows or rows, tables, details | {"models": models})


def _row(candidate: Candidate, training: Training) -> Row:
    fit = next((model.base for model in training.models if model.candidate is candidate), None)
    uses_engine = hasattr(candidate.case.base.traits, "stock")
    return (
        names(candidate.name)
        | {"engine": training.plan.config.engine if uses_engine else "fast"}
        | {"ratings": fit and len(fit.train), "fit_seconds": fit and fit.seconds}
        | {"reused": fit and fit.reused, "path": encodable(fit.path) if fit and fit.path else None}
        | shown(candidate.name, candidate.params)
        | {f"validation_{training.plan.metric.name}": candidate.validation}
        | {"selected": fit is not None, "params": plain(candidate.params)}
    )
