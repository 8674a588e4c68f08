"""The `evaluate`, `split` and `runs` commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rlsvdpp.cli import options as shared
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import user_path


def evaluate(
    config_name: shared.ConfigOption = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A ratings file, or a MovieLens set's name. Repeatable."),
    ] = None,
    alpha: shared.AlphaOption = None,
    gamma: shared.GammaOption = None,
    predictions: Annotated[
        Path | None,
        Option(
            metavar="FILE.csv",
            callback=shared.expanded,
            help="Write every test prediction or list here.",
        ),
    ] = None,
    outside: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="Score another tool's predictions or lists. Repeatable."),
    ] = None,
    slices: Annotated[
        list[str] | None,
        Option(
            "--slice", metavar="KIND", help="popularity, activity, rating or known. Repeatable."
        ),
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
    """Tune models on validation, and compare them on held-out rows.

    With neither --config nor --data, a built-in synthetic demo runs.

    \b
    Example:
      rlsvdpp evaluate --config ml1m.yaml
    """
    options: dict[str, Any] = {"seed": seed, "slices": ",".join(slices) if slices else None}
    if data:
        options |= (
            {"grid": {"data.source": data}} if len(set(data)) > 1 else {"data.source": data[0]}
        )
    config = shared.rating_config(config_name, assignments, options, alpha, gamma)
    pairs = [shared.assignment("--outside", text) for text in outside or []]
    if len(dict(pairs)) < len(pairs) or not all(name and file for name, file in pairs):
        raise InputError("Each --outside needs a name of its own, and a file.")
    files = {name: user_path(file) for name, file in pairs}
    with shared.session(config_name, data_dir, work_dir, jobs, plugins, name, plot) as session:
        from rlsvdpp.api import experiments

        sources = experiments.Sources()
        report, _ = experiments.evaluate(config, session, sources, files, predictions or False)
    shared.show(report, output_format)


def split(
    out: Annotated[
        Path, Option(metavar="DIR", callback=shared.expanded, help="The folder for the parts.")
    ],
    config_name: shared.ConfigOption = None,
    data: shared.DataOption = None,
    assignments: shared.SetOption = None,
    seed: shared.SeedOption = None,
    output_format: shared.FormatOption = shared.Format.table,
    data_dir: shared.DataDirOption = shared.DATA_DIR,
    work_dir: shared.WorkDirOption = shared.WORK_DIR,
) -> None:
    """Write the parts that evaluate uses, for another tool.

    \b
    Example:
      rlsvdpp split --config ml1m.yaml --out parts
    """
    config = shared.build_config(config_name, assignments, {"data.source": data, "seed": seed})
    with shared.session(config_name, data_dir, work_dir) as session:
        from rlsvdpp.api import experiments

        report, _ = experiments.split(config, session, experiments.Sources(), out)
    shared.show(report, output_format)


def runs(
    names: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="A run's name, or its folder.")
    ] = None,
    output_format: shared.FormatOption = shared.Format.table,
    work_dir: shared.WorkDirOption = shared.WORK_DIR,
) -> None:
    """List past runs, or compare the named ones.

    \b
    Example:
      rlsvdpp runs plain tuned
    """
    from rlsvdpp.api.session import runs_report

    shared.show(runs_report(work_dir, names or []), output_format)
