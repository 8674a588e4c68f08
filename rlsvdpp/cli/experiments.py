"""The `evaluate`, `sweep`, `split` and `runs` commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rlsvdpp.cli.options import Shared, assignment, path_option, takes, takes_all_but
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import user_path


@takes_all_but("data")
def evaluate(
    shared: Shared,
    data: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A ratings file, or a MovieLens set's name. Repeatable."),
    ] = None,
    predictions: Annotated[
        Path | None, path_option("FILE.csv", "Write every test prediction or list here.")
    ] = None,
    outside: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="Score another tool's predictions or lists. Repeatable."),
    ] = None,
    slice: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="popularity, activity, rating or known. Repeatable."),
    ] = None,
) -> None:
    """Tune models on validation, and compare them on held-out rows.

    With neither --config nor --data, a built-in synthetic demo runs.

    \b
    Example:
      rlsvdpp evaluate --config ml1m.yaml
    """
    own: dict[str, Any] = {"slices": ",".join(slice) if slice else None}
    if data:
        own |= {"grid": {"data.source": data}} if len(set(data)) > 1 else {"data.source": data[0]}
    config, files = shared.config(own), _named("--outside", outside)
    if not all([*files, *files.values()]):
        raise InputError("Each --outside needs a name of its own, and a file.")
    with shared.session() as session:
        from rlsvdpp.api import experiments

        theirs = {name: user_path(file) for name, file in files.items()}
        report, _ = experiments.evaluate(config, session, theirs, predictions or False)
    shared.show(report)


@takes_all_but()
def sweep(
    shared: Shared,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=V,V…", help="Cross the sweep with a config key's values. Repeatable."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster.")
    ] = None,
) -> None:
    """Score a grid of settings, and select on validation.

    \b
    Example:
      rlsvdpp sweep --config paper-grid.yaml --grid svdpp.n_factors=10,20,40
    """
    from rlsvdpp.config.yaml_text import parse_yaml

    lists = {k: parse_yaml(f"[{v}]", f"--grid {k}") for k, v in _named("--grid", grid).items()}
    config = shared.config({"grid": lists}, controls=False)
    with shared.session() as session:
        from rlsvdpp.api import experiments

        report = experiments.sweep(config, session, scheduler)
    shared.show(report)


@takes_all_but("alpha", "gamma", "plugins", "name", "plot", "jobs")
def split(
    shared: Shared, out: Annotated[Path, path_option("DIR", "The folder for the parts.")]
) -> None:
    """Write the parts that evaluate uses, for another tool.

    \b
    Example:
      rlsvdpp split --config ml1m.yaml --out parts
    """
    config = shared.config()
    with shared.session() as session:
        from rlsvdpp.api import experiments

        report, _ = experiments.split(config, session, out)
    shared.show(report)


@takes("output_format", "work_dir")
def runs(
    shared: Shared,
    names: Annotated[
        list[str] | None, Argument(metavar="RUN", help="A run's name, or its folder.")
    ] = None,
) -> None:
    """List past runs, or compare the named ones.

    \b
    Example:
      rlsvdpp runs plain tuned
    """
    from rlsvdpp.report.runs import runs_report

    shared.show(runs_report(shared.work_dir, names or []))


def _named(option: str, texts: list[str] | None) -> dict[str, str]:
    pairs = dict(assignment(option, text) for text in texts or [])
    if len(pairs) < len(texts or []):
        raise InputError(f"{option} has the same name twice. Give each name once.")
    return pairs
