"""Figures of an evaluation and of a sweep."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from rlsvdpp.config.model_keys import owner_of
from rlsvdpp.config.registry import NONE, SHOWN_PARAMETERS
from rlsvdpp.evaluation.results import Standings
from rlsvdpp.evaluation.task import Metric
from rlsvdpp.report.figures import new_figure, save_figure
from rlsvdpp.report.findings import digits_for
from rlsvdpp.report.output import Report, Row
from rlsvdpp.report.qtable_figures import draw_grid, draw_learned, has_figures
from rlsvdpp.report.sweeps import grid_keys
from rlsvdpp.report.wording import figure as shown
from rlsvdpp.report.wording import file_stem, heading, protocol, setting, settings
from rlsvdpp.runner.evaluation import Evaluation
from rlsvdpp.runner.sweeps import COMPETING, Sweep
from rlsvdpp.runner.training import Candidate, fit_candidate
from rlsvdpp.runner.worker import Worker
from rlsvdpp.runtime.progress import notes

_MOST_WINNERS_DRAWN = 12


def evaluation_figures(worker: Worker, done: Evaluation, data_name: str) -> Callable[[Path], None]:
    """A function that draws into a folder, and holds no more of the data than it needs."""
    plan, metric = done.plan, done.plan.metric
    models = [
        fit_candidate(worker, Candidate(case, chosen, spec, None), cached=True)
        for case, chosen in done.selections[: len(plan.bases)]
        for spec in filter(has_figures, case.corrections)
    ]

    def draw(folder: Path) -> None:
        stem, title = metric.name.partition("@")[0], f"{data_name}: {protocol(plan)}"
        _draw_standings(done.standings, metric, title, folder / f"{stem}.png")
        for model in models:
            draw_learned(model, data_name, folder)

    return draw


def _draw_standings(standings: Standings, metric: Metric, title: str, path: Path) -> None:
    """A gain in RMSE is far surer than the RMSE itself, so the bars there are the gain's."""
    results = standings.results
    figure = new_figure(title, 7.5, 1.4 + 0.32 * len(results))
    axes, values = figure.subplots(), [result.values[metric.name] for result in results]
    for place, (result, value) in enumerate(zip(results, values, strict=True)):
        is_base = result.name.correction == NONE
        colour = "black" if is_base else "darkgrey" if result.name.is_control else "tab:blue"
        axes.plot(value, place, "o", color=colour, markersize=5)
        if metric.sign < 0 and result.interval:
            axes.hlines(place, *result.interval, colour)
        elif not is_base and result.gain_interval:
            low, high = (value + result.gain - end for end in result.gain_interval)
            axes.hlines(place, low, high, colour)
    digits = digits_for(metric, values[0])
    labels = [f"{r.name.label}  {shown(v, digits)}" for r, v in zip(results, values, strict=True)]
    axes.set_yticks(range(len(results)), labels, parse_math=False)
    bars = "95% interval" + " of the gain" * (metric.sign > 0)
    axes.set(xlabel=f"Test {heading(metric.name)} (bars: {bars}; grey: controls)")
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.grid(alpha=0.25)
    save_figure(figure, path)


def draw_sweep(sweep: Sweep, report: Report, folder: Path) -> None:
    """Through each winner: a line along each key, with the other keys held at its values."""
    metric, keys, drawn = sweep.metric.name, grid_keys(sweep), Counter[str]()

    def stem(name: str) -> str:
        drawn[name] += 1
        return file_stem(name if drawn[name] == 1 else f"{name}-{drawn[name]}")

    def through(best: Row, *varied: str) -> list[Row]:
        held = {"base", "correction", *keys, *SHOWN_PARAMETERS} - set(varied)
        rows = (row for row in report.results if all(row[key] == best[key] for key in held))
        return [row for row in rows if row[metric] is not None]

    winners = [pair for pair in zip(sweep.rows, report.results, strict=True) if pair[0].splits_won]
    for row, best in winners[:_MOST_WINNERS_DRAWN]:
        own = {key: best[key] for key in keys if key in row.values}
        data = Path(own.pop("data.source", report.details["data"]["name"])).name
        title = f"{data}: {row.name.label}"
        specs = [spec for spec in row.plan.corrections if spec.name == row.name.correction]
        if any(has_figures(spec) and not spec.has_ranges for spec in specs):
            held = ", ".join(filter(None, [title, settings(own)]))
            path = folder / stem(f"sweep-{row.name.base}")
            draw_grid(through(best, *SHOWN_PARAMETERS), best, metric, held, path)
        for key in own:
            competes = key in COMPETING or (owner_of(key) and not key.endswith(".random_state"))
            if competes and len(rows := through(best, key)) > 1:
                name = stem(f"sweep-{row.name.column}-{key.rpartition('.')[2]}")
                _draw_line(rows, best, key, metric, title, folder / f"{name}.png")
    if not drawn:
        notes.info("There is nothing to draw: no setting was varied.")


def _draw_line(rows: list[Row], best: Row, key: str, metric: str, title: str, path: Path) -> None:
    figure = new_figure(title, 6, 4)
    axes, places = figure.add_subplot(xlabel=key, ylabel=heading(metric)), range(len(rows))
    for column, label in ((f"validation_{metric}", "validation"), (metric, "test")):
        axes.plot(places, [row[column] for row in rows], ".-", label=label)
    axes.plot(rows.index(best), best[f"validation_{metric}"], "r*", label="selected")
    ticks = places[:: 1 + len(rows) // 10]
    axes.set_xticks(ticks, [setting(rows[k][key])[-20:] for k in ticks], parse_math=False)
    axes.legend()
    save_figure(figure, path)
