"""The `sweep` command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rlsvdpp.cli import options as shared
from rlsvdpp.cli.inputs import open_data, rating_config, reporting
from rlsvdpp.cli.terminal import progress_display
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import write_text
from rlsvdpp.runtime.progress import notes

if TYPE_CHECKING:
    from rlsvdpp.experiments.sweeps import Sweep


def sweep(
    config_name: shared.ConfigOption = None,
    data: shared.DataOption = None,
    alpha: shared.AlphaOption = None,
    gamma: shared.GammaOption = None,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=V,V…", help="Cross the sweep with a config key's values. Repeatable."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster.")
    ] = None,
    assignments: shared.SetOption = None,
    seed: shared.SeedOption = None,
    output_format: shared.FormatOption = shared.Format.table,
    plot: shared.PlotOption = False,
    jobs: shared.JobsOption = None,
    data_dir: shared.DataDirOption = shared.DATA_DIR,
    work_dir: shared.WorkDirOption = shared.WORK_DIR,
) -> None:
    """Score a grid of settings, and select on validation.

    \b
    Example:
      rlsvdpp sweep --config paper-grid.yaml --grid svdpp.n_factors=10,20,40
    """
    options = {"seed": seed, "q.alpha": alpha, "q.gamma": gamma, "grid": _parsed(grid or [])}
    config = rating_config(config_name, assignments, data, options)
    with progress_display() as progress:
        from rlsvdpp.experiments.sweeps import sweep
        from rlsvdpp.report.sweeps import sweep_report

        opener = partial(
            open_data, data_dir=data_dir, work_dir=work_dir, jobs=jobs, progress=progress
        )
        outcome = sweep(opener, config, scheduler)
    name = ", ".join(dict.fromkeys(dataset.name for dataset in outcome.datasets))
    report = sweep_report(outcome, config, name)
    with reporting("sweep", config, outcome.datasets[0], report, work_dir, output_format) as folder:
        _write_selected(outcome, folder)
        if plot:
            from rlsvdpp.report.rating_figures import draw_sweep

            draw_sweep(outcome, name, folder)


def _parsed(grid: list[str]) -> dict[str, Any]:
    from rlsvdpp.config.yaml_text import parse_yaml

    pairs = [shared.assignment("--grid", text) for text in grid]
    if len(dict(pairs)) < len(pairs):
        raise InputError("--grid names a key twice; list its values once, with commas.")
    return {key: parse_yaml(f"[{values}]", f"--grid {key}") for key, values in pairs}


def _write_selected(outcome: "Sweep", folder: Path) -> None:
    from rlsvdpp.config import config_yaml

    names = [f"selected-{row['base']}-{row['correction']}" for row, _ in outcome.selected]
    for position, (name, (_, config)) in enumerate(zip(names, outcome.selected, strict=True)):
        number = f"-{names[: position + 1].count(name)}" if names.count(name) > 1 else ""
        path = folder / f"{name}{number}.yaml"
        write_text(path, config_yaml(config))
        notes.info("Selected config: %s", path)
