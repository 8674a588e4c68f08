"""Figures of gains, Q-tables and sweeps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import CenteredNorm

from rlsvdpp.corrections.catalogue import CORRECTIONS, NONE
from rlsvdpp.corrections.qtable import QTable
from rlsvdpp.experiments.evaluation import Row
from rlsvdpp.experiments.planning import model_name
from rlsvdpp.experiments.sweeps import Sweep
from rlsvdpp.experiments.training import Trained
from rlsvdpp.report.figures import new_figure, save_figure
from rlsvdpp.report.wording import setting
from rlsvdpp.runtime.arrays import Floats
from rlsvdpp.runtime.progress import notes

_MOST_LABELS = 11


def draw_gains(rows: Sequence[Row], title: str, folder: Path) -> None:
    figure = new_figure(title, 7.5, 1.4 + 0.32 * len(rows))
    axes = figure.subplots()
    for place, row in enumerate(rows):
        is_base = row["correction"] == NONE
        is_control = not is_base and CORRECTIONS[row["correction"]].is_control
        colour = "black" if is_base else "darkgrey" if is_control else "tab:blue"
        axes.plot(row["rmse"], place, "o", color=colour, markersize=5)
        if not is_base and row["gain_low"] is not None:
            base_rmse = row["rmse"] + row["gain"]
            axes.hlines(place, base_rmse - row["gain_high"], base_rmse - row["gain_low"], colour)
    axes.set_yticks(range(len(rows)), [f"{row['model']}  {row['rmse']:.4f}" for row in rows])
    axes.set(xlabel="Test RMSE (bars: 95% interval of the gain; grey: controls)")
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(alpha=0.25)
    save_figure(figure, folder / "rmse.png")


def draw_q_table(model: Trained, data_name: str, folder: Path) -> None:
    """The paper's 3-D surface, beside a heat map from which values can be read."""
    assert isinstance(model.correction, QTable) and model.setting is not None
    base, levels = model.fit.recipe.base, model.correction.levels
    values = model.correction.values.reshape(len(levels), len(levels))
    chosen = f"α = {setting(model.setting.alpha[0])}, γ = {setting(model.setting.gamma[0])}"
    figure = new_figure(f"{data_name}: {model_name(base, 'q')} Q-table, {chosen}", 12, 5)
    state, action = "State (rating before last)", "Action (last rating)"
    colours: dict[str, Any] = {
        "cmap": "RdBu_r",
        "norm": CenteredNorm(halfrange=np.abs(values).max() or 1),
    }
    surface: Any = figure.add_subplot(1, 2, 1, projection="3d")
    surface.plot_surface(*np.meshgrid(levels, levels), values, edgecolor="grey", lw=0.4, **colours)
    ticks = levels[_spaced(len(levels))]
    surface.set(xlabel=action, ylabel=state, xticks=ticks, yticks=ticks)
    surface.tick_params(axis="z", pad=10)
    surface.set_zlabel("Q", labelpad=20)
    surface.set_box_aspect(None, zoom=0.9)
    heat = figure.add_subplot(1, 2, 2, xlabel=action, ylabel=state)
    _heat_map(heat, values, levels.tolist(), levels.tolist(), "Q", **colours)
    save_figure(figure, folder / f"q-table-{base}.png")


def draw_sweep(sweep: Sweep, data_name: str, folder: Path) -> None:
    """For each selected `q` row: its α × γ grid, with any other keys held at that row's values."""
    chosen = [row for row, _ in sweep.selected if row["correction"] == "q"]
    if not chosen:
        notes.info("There is no α × γ grid to draw: no q correction gave a result.")
    for number, best in enumerate(chosen, 1):
        held = ["base", "correction", *sweep.grid_keys]
        rows = [row for row in sweep.rows if all(row[key] == best[key] for key in held)]
        others = "".join(f", {key} = {setting(best[key])}" for key in sweep.grid_keys)
        figure = new_figure(f"{data_name}: {model_name(best['base'], 'q')}{others}", 14, 5)
        _draw_grid(figure.subplots(1, 3), rows, best)
        suffix = f"-{number}" if sum(row["base"] == best["base"] for row in chosen) > 1 else ""
        save_figure(figure, folder / f"sweep-{best['base']}{suffix}.png")


def _draw_grid(panels: Any, rows: list[Row], best: Row) -> None:
    alphas, gammas = (sorted({row[key] for row in rows}) for key in ("alpha", "gamma"))
    by_setting = {(row["alpha"], row["gamma"]): row for row in rows}
    rmse, validation = (
        np.array([[by_setting[alpha, gamma][key] for alpha in alphas] for gamma in gammas])
        for key in ("rmse", "validation_rmse")
    )
    for axes, name, along, line_name, lines, curves in (
        (panels[0], "α", alphas, "γ", gammas, rmse),
        (panels[1], "γ", gammas, "α", alphas, rmse.T),
    ):
        picks = _spaced(len(lines))
        for pick, colour in zip(
            picks, colormaps["viridis"](np.linspace(0, 0.9, len(picks))), strict=True
        ):
            label = f"{line_name} = {setting(lines[pick])}"
            axes.plot(along, curves[pick], ".-", color=colour, label=label)
        axes.axhline(best["base_rmse"], color="black", linestyle="--", linewidth=1, label="base")
        axes.plot(best["alpha" if name == "α" else "gamma"], best["rmse"], "r*", label="selected")
        axes.set(xlabel=name, ylabel="Test RMSE")
        _magnify_gains(axes, rmse, best["base_rmse"])
        axes.legend(fontsize=8, ncols=4, loc="upper center", bbox_to_anchor=(0.5, -0.16))
    panels[0].set_xscale("log" if alphas[0] > 0 else "linear")
    panels[1].locator_params(axis="x", nbins=5)
    panels[2].set(xlabel="α", ylabel="γ")
    # A ruinous α would otherwise leave every useful setting the same colour.
    ceiling = min(validation.max(), validation.min() + 3 * max(abs(best["gain"]), 1e-4))
    _heat_map(panels[2], validation, alphas, gammas, "Validation RMSE", "viridis_r", vmax=ceiling)


def _magnify_gains(axes: Any, rmse: Floats, base: float) -> None:
    """Gains are thousandths and losses tenths, so the axis turns logarithmic far from the base."""
    unit = max(base - rmse.min(), 1e-4)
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
