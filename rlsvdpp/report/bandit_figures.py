"""Curves with their intervals, and each arm's estimate and bound."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from rlsvdpp.bandits.simulation import Simulation
from rlsvdpp.report.bandit_tables import arm_label, conditions, rows_of, shown_arms
from rlsvdpp.report.figures import new_figure, save_figure
from rlsvdpp.report.output import Row
from rlsvdpp.report.text import terminal_text
from rlsvdpp.report.wording import setting


@contextmanager
def _curves(
    path: Path, title: str, rows: Sequence[Row], x: str, y: str, marker: str = ""
) -> Iterator[Axes]:
    """A line and a band for each policy, saved once the caller has added to them."""
    figure = new_figure(terminal_text(title), 6.5, 4.5)
    axes, styles = figure.subplots(), cycle(["-", "--", "-.", ":"])  # No line hides another.
    for policy in dict.fromkeys(row["policy"] for row in rows):
        own = [row for row in rows if row["policy"] == policy]
        along, mean, low, high = (
            np.array([row[key] for row in own], float) for key in (x, y, f"{y}_low", f"{y}_high")
        )
        (line,) = axes.plot(along, mean, marker + next(styles), label=policy.replace("$", r"\$"))
        axes.fill_between(along, low, high, color=line.get_color(), alpha=0.25, linewidth=0)
    axes.set(xlabel=x.capitalize(), ylabel=y.capitalize())
    axes.grid(alpha=0.3)
    yield axes
    axes.legend()
    save_figure(figure, path)


def draw_simulation(simulation: Simulation, folder: Path) -> None:
    settings, rows = simulation.config.bandit, rows_of(simulation.curves)
    sizes = [f"N = {simulation.source.n_arms:,}", f"{settings.n_runs:,} runs"]
    title = f"Mean regret with 95% bands ({', '.join(sizes + conditions(settings))})"
    # Random play grows in a straight line, which would flatten every other curve.
    learners = [result.regret for result in simulation.results if result.policy != "random"]
    for name in ("regret", "regret-log"):
        with _curves(folder / f"{name}.png", title, rows, "round", "regret") as axes:
            top = axes.get_ylim()[1]  # Nearly equal arms can put the asymptote far above the rest.
            if slope := simulation.lai_robbins_slope:
                rounds = sorted({point.round for point in simulation.curves})
                axes.plot(rounds, slope * np.log(rounds), "k--", label="Lai-Robbins asymptote")
                top = min(axes.get_ylim()[1], 2 * top)
            if name == "regret-log":
                top = 1.2 * max(learners, default=0) or top
                axes.set(xscale="log", xlabel="Round (logarithmic)")
            axes.set_ylim(0, top)
    _draw_arms(simulation, folder)


def _draw_arms(simulation: Simulation, folder: Path) -> None:
    arms = shown_arms(simulation)
    title = f"One run of {arms[0].policy}, after {simulation.config.bandit.rounds:,} rounds"
    figure = new_figure(title, 8, 2 + 0.3 * len(arms))
    axes = figure.subplots()
    truth, estimate, bonus = np.array([(a.probability, a.estimate, a.bonus) for a in arms], float).T
    places = np.arange(len(arms))
    axes.plot(estimate, places, "o", color="C0", label="Estimate")
    if np.isfinite(bonus).any():
        axes.hlines(places, estimate, estimate + bonus, color="C0")
        axes.plot(estimate + bonus, places, "|", color="C0", markersize=12, label="Upper bound")
    axes.plot(truth, places, "x", color="C3", label="True probability")
    labels = [f"{terminal_text(arm_label(a.arm, a.title))} ({a.offered:,}×)" for a in arms]
    axes.set_yticks(places, labels, parse_math=False)
    axes.set(xlabel="Probability of acceptance", ylabel="Arm (times offered)")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    save_figure(figure, folder / "arms.png")


def draw_rewards(curves: Sequence[Row], title: str, folder: Path) -> None:
    with _curves(folder / "reward.png", title, curves, "round", "reward") as axes:
        axes.set(xlabel="Picks", ylabel="Likes so far, with 95% bands")


def draw_sweep(rows: Sequence[Row], keys: Sequence[str], folder: Path) -> None:
    """Against the first key, with a line for each policy and each value of the other keys."""
    x, y = keys[0], "regret" if "regret" in rows[0] else "reward"
    values = list(dict.fromkeys(row[x] for row in rows))
    numeric = all(isinstance(value, int | float) for value in values)
    lines = [
        {
            **row,
            "policy": ", ".join([row["policy"], *(f"{k} {setting(row[k])}" for k in keys[1:])]),
            "x": row[x] if numeric else values.index(row[x]),
        }
        for row in rows
    ]
    lines.sort(key=lambda line: line["x"])
    labels = [terminal_text(f"{v:g}" if numeric else setting(v) or "none") for v in values]
    with _curves(folder / "sweep.png", f"Mean {y} with 95% bands", lines, "x", y, "o") as axes:
        if numeric and max(values) >= 20 * (least := min(filter(None, values), default=np.inf)):
            axes.set_xscale("symlog", linthresh=least)
        axes.set_xticks(values if numeric else range(len(values)), labels, parse_math=False)
        axes.set(xlabel=x)
