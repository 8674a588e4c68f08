"""The `sweep` command."""

from typing import Annotated, Any

from typer import Option

from rlsvdpp.cli import options as shared
from rlsvdpp.runtime.errors import InputError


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
    plugins: shared.PluginOption = None,
    name: shared.NameOption = None,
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
    options = {"seed": seed, "data.source": data, "grid": _parsed(grid or [])}
    config = shared.rating_config(config_name, assignments, options, alpha, gamma, controls=False)
    with shared.session(config_name, data_dir, work_dir, jobs, plugins, name, plot) as session:
        from rlsvdpp.api import experiments

        report = experiments.sweep(config, session, experiments.Sources(), scheduler)
    shared.show(report, output_format)


def _parsed(grid: list[str]) -> dict[str, Any]:
    from rlsvdpp.config.yaml_text import parse_yaml

    pairs = [shared.assignment("--grid", text) for text in grid]
    if len(dict(pairs)) < len(pairs):
        raise InputError("--grid names a key twice; list its values once, with commas.")
    return {key: parse_yaml(f"[{values}]", f"--grid {key}") for key, values in pairs}
