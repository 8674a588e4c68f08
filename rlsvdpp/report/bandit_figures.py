"""Regret curves, and each arm's estimate and confidence bound."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rlsvdpp.bandits.simulation import Simulation
from rlsvdpp.report.bandit_tables import arm_label, shown_arms
from rlsvdpp.report.figures import new_figure, save_figure
from rlsvdpp.report.text import terminal_text


def draw_bandit_figures(simulation: Simulation, folder: Path) -> None:
    save_figure(_regret_figure(simulation), folder / "regret.png")
    save_figure(_arms_figure(simulation), folder / "arms.png")


def _regret_figure(simulation: Simulation) -> Figure:
    settings = simulation.config.bandit
    title = f"Mean regret with 95% bands (N = {settings.n_arms:,}, runs = {settings.n_runs:,})"
    figure = new_figure(title, 10, 4.5)
    linear, logarithmic = figure.subplots(1, 2)
    for axes in (linear, logarithmic):
        for result in simulation.results:
            rows = [row for row in simulation.curves if row["policy"] == result["policy"]]
            rounds, mean, low, high = (
                np.array([row[key] for row in rows], float)
                for key in ("round", "regret", "regret_low", "regret_high")
            )
            (line,) = axes.plot(rounds, mean, label=result["policy"])
            axes.fill_between(rounds, low, high, color=line.get_color(), alpha=0.25, linewidth=0)
        if slope := simulation.lai_robbins_slope:
            axes.plot(rounds, slope * np.log(rounds), "k--", label="Lai-Robbins asymptote")
        axes.set(xlabel="Round", ylabel="Regret")
        axes.grid(alpha=0.3)
    # Nearly equal arms can put the asymptote far above every curve.
    highest = max(row["regret"] for row in simulation.results)
    linear.set_ylim(0, min(linear.get_ylim()[1], 2 * highest) or None)
    # Random play grows in a straight line, which would flatten every other curve.
    learners = [row["regret"] for row in simulation.results if row["policy"] != "random"]
    top = 1.2 * max(learners, default=0) or None
    logarithmic.set(xscale="log", ylim=(0, top), xlabel="Round (logarithmic)")
    linear.legend()
    return figure


def _arms_figure(simulation: Simulation) -> Figure:
    rows = shown_arms(simulation)
    title = f"One run of {rows[0]['policy']}, after {simulation.config.bandit.T:,} rounds"
    figure = new_figure(title, 8, 2 + 0.3 * len(rows))
    axes = figure.subplots()
    truth, estimate, bonus = (
        np.array([row[key] for row in rows], float) for key in ("probability", "estimate", "bonus")
    )
    places = np.arange(len(rows))
    axes.plot(estimate, places, "o", color="C0", label="Estimate")
    if np.isfinite(bonus).any():
        axes.hlines(places, estimate, estimate + bonus, color="C0")
        axes.plot(estimate + bonus, places, "|", color="C0", markersize=12, label="Upper bound")
    axes.plot(truth, places, "x", color="C3", label="True probability")
    labels = [f"{terminal_text(arm_label(row))} ({row['offered']:,}×)" for row in rows]
    axes.set_yticks(places, labels, parse_math=False)
    axes.set(xlabel="Probability of acceptance", ylabel="Arm (times offered)")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    return figure
