"""Figures of the Q-table, and of its α × γ grid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import CenteredNorm

from rlsvdpp.corrections.qtable import QLearning, QTable
from rlsvdpp.report.figures import new_figure, save_figure
from rlsvdpp.report.output import Row
from rlsvdpp.report.wording import file_stem, heading, setting
from rlsvdpp.runner.specs import ModelSpec
from rlsvdpp.runner.training import Trained
from rlsvdpp.runtime.arrays import Floats

_MOST_LABELS = 11


def has_figures(correction: ModelSpec | None) -> bool:
    return correction is not None and correction.given_class is QLearning


def draw_learned(model: Trained, data_name: str, folder: Path) -> None:
    """The paper's 3-D surface, and a heat map from which values can be read."""
    assert isinstance(model.corrector, QTable)
    name, params, levels = model.candidate.name, model.candidate.params, model.corrector.levels
    values = model.corrector.values.reshape(len(levels), len(levels))
    chosen = f"α = {setting(params['alpha'])}, γ = {setting(params['gamma'])}"
    title = f"{data_name}: {name.label} Q-table, {chosen}"
    state, action = "State (rating before last)", "Action (last rating)"
    colours: dict[str, Any] = {
        "cmap": "RdBu_r",
        "norm": CenteredNorm(halfrange=np.abs(values).max() or 1),
    }
    figure = new_figure(title, 6, 5)
    surface: Any = figure.add_subplot(projection="3d")
    surface.plot_surface(*np.meshgrid(levels, levels), values, edgecolor="grey", lw=0.4, **colours)
    ticks = levels[_spaced(len(levels))]
    surface.set(xlabel=action, ylabel=state, xticks=ticks, yticks=ticks)
    surface.tick_params(axis="z", pad=10)
    surface.set_zlabel("Q", labelpad=20)
    surface.set_box_aspect(None, zoom=0.85)
    save_figure(figure, folder / f"q-surface-{file_stem(name.base)}.png")
    figure = new_figure(title, 6, 5)
    heat = figure.add_subplot(xlabel=action, ylabel=state)
    _heat_map(heat, values, levels.tolist(), levels.tolist(), "Q", **colours)
    save_figure(figure, folder / f"q-table-{file_stem(name.base)}.png")


def draw_grid(rows: Sequence[Row], best: Row, metric: str, title: str, stem: Path) -> None:
    """From a sweep's rows that differ only in α and γ."""
    alphas, gammas = (sorted({row[key] for row in rows}) for key in ("alpha", "gamma"))
    by_setting = {(row["alpha"], row["gamma"]): row for row in rows}
    test, validation = (
        np.array([[by_setting[alpha, gamma][key] for alpha in alphas] for gamma in gammas], float)
        for key in (metric, f"validation_{metric}")
    )
    base = best[f"base_{metric}"]
    for key, name, along, line_name, lines, curves in (
        ("alpha", "α", alphas, "γ", gammas, test),
        ("gamma", "γ", gammas, "α", alphas, test.T),
    ):
        figure, picks = new_figure(title, 6, 5), _spaced(len(lines))
        axes = figure.add_subplot(xlabel=name, ylabel=f"Test {heading(metric)}")
        colours = colormaps["viridis"](np.linspace(0, 0.9, len(picks)))
        for pick, colour in zip(picks, colours, strict=True):
            label = f"{line_name} = {setting(lines[pick])}"
            axes.plot(along, curves[pick], ".-", color=colour, label=label)
        axes.axhline(base, color="black", linestyle="--", linewidth=1, label="base")
        axes.plot(best[key], best[metric], "r*", label="selected")
        axes.set_xscale("log" if key == "alpha" and alphas[0] > 0 else "linear")
        if metric == "rmse":
            _magnify_gains(axes, test, base)
        axes.legend(fontsize=8, ncols=4, loc="upper center", bbox_to_anchor=(0.5, -0.16))
        save_figure(figure, stem.with_name(f"{stem.name}-{key}.png"))
    figure = new_figure(title, 6, 5)
    # A ruinous α would otherwise leave every useful setting the same colour.
    ceiling = min(validation.max(), validation.min() + 3 * max(abs(best["gain"]), 1e-4 * base))
    axes, label = figure.add_subplot(xlabel="α", ylabel="γ"), f"Validation {heading(metric)}"
    limit = ceiling if metric == "rmse" else None
    _heat_map(axes, validation, alphas, gammas, label, "viridis_r", vmax=limit)
    save_figure(figure, stem.with_name(f"{stem.name}.png"))


def _magnify_gains(axes: Any, rmse: Floats, base: float) -> None:
    """Gains are thousandths and losses tenths, so the axis turns logarithmic far from the base."""
    unit = max(base - rmse.min(), 1e-4 * base)
    if rmse.max() - base > 10 * unit:
        forward = lambda y: np.arcsinh((y - base) / unit)  # noqa: E731
        inverse = lambda y: base + unit * np.sinh(y)  # noqa: E731
        axes.set_yscale("function", functions=(forward, inverse))
        ticks = inverse(np.linspace(forward(rmse.min()), forward(rmse.max()), 7))
        axes.set_yticks(ticks, [f"{tick:.4f}" for tick in ticks])
        axes.set_ylabel("Test RMSE (stretched near the base)")


def _heat_map(
    axes: Any,
    values: Floats,
    xs: list[float],
    ys: list[float],
    label: str,
    cmap: str,
    **limits: Any,
) -> None:
    image = axes.imshow(values, origin="lower", aspect="auto", cmap=cmap, **limits)
    axes.figure.colorbar(
        image, label=label, extend="max" if values.max() > image.norm.vmax else "neither"
    )
    for set_ticks, along in ((axes.set_xticks, xs), (axes.set_yticks, ys)):
        picks = _spaced(len(along))
        set_ticks(picks, [setting(along[pick]) for pick in picks], fontsize=8)
    if max(values.shape) <= _MOST_LABELS:
        for (y, x), value in np.ndenumerate(values):
            colour = "black" if np.dot(image.to_rgba(value)[:3], (0.3, 0.6, 0.1)) > 0.5 else "white"
            size = min(10, 50 / len(xs) + 1)
            axes.text(x, y, f"{value:z.4f}", ha="center", va="center", color=colour, fontsize=size)


def _spaced(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, _MOST_LABELS)).round().astype(int).tolist()
