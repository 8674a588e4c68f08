"""The table of `evaluate`, and the plain sentences under it."""

from collections.abc import Iterator
from statistics import fmean

from rlsvdpp.corrections.catalogue import CORRECTIONS, NONE
from rlsvdpp.corrections.qtable import settings_of
from rlsvdpp.experiments.evaluation import Evaluation, Row
from rlsvdpp.experiments.evidence import MIN_USERS
from rlsvdpp.experiments.planning import model_name
from rlsvdpp.report.output import Report, Table
from rlsvdpp.report.wording import figure, listing, protocol, setting, signed
from rlsvdpp.runtime.progress import counted

_HISTORIES = {
    "filled": "History is filled: earlier held-out ratings count as their rounded predictions.",
    "revealed": "History is revealed (online use): corrections see held-out ratings from earlier "
    "seconds, which the base models do not.",
}


def evaluation_report(evaluation: Evaluation, data_name: str) -> Report:
    config, rows = evaluation.config, evaluation.results
    references = {
        key: fmean(fold[key] for fold in evaluation.references)
        for key in evaluation.references[0]
        if key not in ("seed", "fold")
    }
    if len(evaluation.references) == 1:
        references = {key: evaluation.references[0][key] for key in references}
    notes = [
        verdict(evaluation),
        *_cautions(rows, references),
        _HISTORIES.get(config.history, "") if config.corrections else "",
        *_method(evaluation, references),
    ]
    columns = {"Model": [row["model"] for row in rows]}
    if any(row["alpha"] is not None for row in rows):
        columns["α"] = [setting(row["alpha"]) for row in rows]
        columns["γ"] = [setting(row["gamma"]) for row in rows]
    columns["RMSE"] = [figure(row["rmse"]) for row in rows]
    if "rmse_std" in rows[0]:
        columns["SD"] = [figure(row["rmse_std"]) for row in rows]
    columns["MAE"] = [figure(row["mae"]) for row in rows]
    if config.corrections:
        columns["Gain"] = ["" if row["correction"] == NONE else signed(row["gain"]) for row in rows]
        columns["95% interval"] = [_interval(row) for row in rows]
    columns["Fit s"] = [f"{row['fit_seconds']:.1f}" for row in rows]
    cells = list(zip(*columns.values(), strict=True))
    table = Table(f"{data_name}: {protocol(config)}", [*columns], cells, 1, [*filter(None, notes)])
    details = {
        "engine": config.engine,
        "history": config.history,
        "verdict": notes[0] or None,
        "order_helped": {base: found == "helped" for base, found in evaluation.order.items()},
        "notes": table.notes,
        "references": references,
        "folds": evaluation.folds,
        "fold_references": evaluation.references,
    }
    return Report(rows, [table], details)


def verdict(evaluation: Evaluation) -> str:
    """One sentence on whether order helped beyond the controls."""
    corrections = evaluation.config.corrections or ()
    if not corrections:
        return ""
    if evaluation.results[0]["gain_low"] is None:
        return f"With under {MIN_USERS} test users, no gain can be told from chance."
    if not evaluation.order:
        return "To test whether order is the cause, add --set corrections=q,offset,shuffled."
    helped, timeless, unproven = (
        [model_name(base, "q") for base, found in evaluation.order.items() if found == finding]
        for finding in ("helped", "not by time", "unproven")
    )
    doubts = []
    if unproven:
        doubts.append(f"{listing(unproven)} did not clearly beat base and controls")
    if timeless:
        doubts.append(f"the gain of {listing(timeless)} could not be traced to order in time")
    if not helped:
        return f"No evidence that order helped: {'; '.join(doubts)}."
    exception = f"; {'; '.join(doubts)}" if doubts else ""
    return f"Order helped: {listing(helped)} beat base and controls at 95% confidence{exception}."


def _interval(row: Row) -> str:
    if row["correction"] == NONE or row["gain_low"] is None:
        return ""
    return f"[{signed(row['gain_low'])}, {signed(row['gain_high'])}]"


def _cautions(rows: list[Row], references: dict[str, float]) -> Iterator[str]:
    corrected = [
        row
        for row in rows
        if row["correction"] != NONE
        and row["gain_low"] is not None
        and not CORRECTIONS[row["correction"]].is_control
    ]
    if idle := [row["model"] for row in corrected if row["gain_low"] <= 0 <= row["gain_high"]]:
        yield f"{listing(idle)} added nothing that can be told from chance."
    if harmful := [row["model"] for row in corrected if row["gain_high"] < 0]:
        yield f"{listing(harmful)} made the base worse."
    if any(row["correction"] == "trace" and row["gain_low"] > 0 for row in corrected):
        yield "Trace also uses item likeness and popularity: not all of its gain is from order."
    bases = [row for row in rows if row["correction"] == NONE]
    for key, name in (("mean_rmse", "the plain mean"), ("biases_rmse", "biases alone")):
        if losers := [row for row in bases if row["rmse"] > references[key]]:
            yield f"{listing([row['model'] for row in losers])} lost to {name}."
            bases = [row for row in bases if row not in losers]


def _method(evaluation: Evaluation, references: dict[str, float]) -> Iterator[str]:
    config, n_folds = evaluation.config, len(evaluation.references)
    tuned = any(row["alpha"] is not None for row in evaluation.results)
    if tuned and (count := len(settings_of(config.q))) > 1:
        each = " (shown: the commonest)" if n_folds > 1 else ""
        yield f"α and γ were chosen from {count:,} settings on validation{each}."
        at_edge = [
            row["model"]
            for row in evaluation.results
            if row["correction"] == "q"
            and min(config.q.alpha) < row["alpha"] == max(config.q.alpha)
        ]
        if at_edge:
            yield f"{listing(at_edge)} took the largest α in the list; a larger one may do better."
    if n_folds > 1:
        yield f"Figures are means of {n_folds} splits, and SD is the spread of their RMSE."
    yield (
        f"Reference RMSE: plain mean {figure(references['mean_rmse'])}, "
        f"biases alone {figure(references['biases_rmse'])}."
    )
    yield (
        f"{counted(references['test_ratings'], 'test rating')}{' per split' * (n_folds > 1)}, "
        f"{references['ratings_with_unknowns']:,.0f} with ids unknown in training "
        f"({counted(references['unknown_users'], 'user')}, "
        f"{counted(references['unknown_items'], 'item')})."
    )
