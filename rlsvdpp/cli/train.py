"""The `train` command, and its presets `train-svdpp` and `train-q`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rlsvdpp.cli import options as shared

if TYPE_CHECKING:
    from rlsvdpp.config import Config

BaseOption = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A model to train. Repeatable.", show_default="the config's bases"),
]
CorrectionOption = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The one correction, such as q or trace.", show_default="the config's"
    ),
]
SaveOption = Annotated[
    Path | None,
    Option(
        metavar="FILE", callback=shared.expanded, help="Save one model for predict and recommend."
    ),
]
AllDataOption = Annotated[
    bool, Option("--all-data", help="Train on every rating, and keep no test part.")
]


def train(
    config_name: shared.ConfigOption = None,
    data: shared.DataOption = None,
    base: BaseOption = None,
    correction: CorrectionOption = None,
    save: SaveOption = None,
    all_data: AllDataOption = False,
    plugins: shared.PluginOption = None,
    name: shared.NameOption = None,
    assignments: shared.SetOption = None,
    seed: shared.SeedOption = None,
    output_format: shared.FormatOption = shared.Format.table,
    jobs: shared.JobsOption = None,
    data_dir: shared.DataDirOption = shared.DATA_DIR,
    work_dir: shared.WorkDirOption = shared.WORK_DIR,
) -> None:
    """Compare models on validation, and keep the best.

    \b
    Example:
      rlsvdpp train --data ratings.csv --set task=ranking --all-data --save model.npz
    """
    config = shared.build_config(config_name, assignments, _keys(data, base, seed))
    opening = config_name, data_dir, work_dir, jobs, plugins, name
    _train(config, opening, all_data, save, output_format, correction=correction)


def train_svdpp(
    config_name: shared.ConfigOption = None,
    data: shared.DataOption = None,
    base: BaseOption = None,
    save: SaveOption = None,
    all_data: AllDataOption = False,
    plugins: shared.PluginOption = None,
    name: shared.NameOption = None,
    assignments: shared.SetOption = None,
    seed: shared.SeedOption = None,
    output_format: shared.FormatOption = shared.Format.table,
    jobs: shared.JobsOption = None,
    data_dir: shared.DataDirOption = shared.DATA_DIR,
    work_dir: shared.WorkDirOption = shared.WORK_DIR,
) -> None:
    """Fit the base models and store them.

    \b
    Example:
      rlsvdpp train-svdpp --config ml1m.yaml --base svdpp --save svdpp.npz
    """
    config = shared.build_config(config_name, assignments, _keys(data, base, seed))
    opening = config_name, data_dir, work_dir, jobs, plugins, name
    preset = {"command": "train-svdpp", "contest": False, "correction": "none"}
    _train(config, opening, all_data, save, output_format, **preset)


def train_q(
    config_name: shared.ConfigOption = None,
    data: shared.DataOption = None,
    base: BaseOption = None,
    correction: CorrectionOption = None,
    alpha: shared.AlphaOption = None,
    gamma: shared.GammaOption = None,
    save: SaveOption = None,
    all_data: AllDataOption = False,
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
    """Learn the Q-table, or a trace, on each base model.

    \b
    Example:
      rlsvdpp train-q --config ml1m.yaml --plot --save rl-svdpp.npz
    """
    config = shared.rating_config(config_name, assignments, _keys(data, base, seed), alpha, gamma)
    opening = config_name, data_dir, work_dir, jobs, plugins, name, plot
    preset = {"command": "train-q", "contest": False, "correction": correction, "fallback": "q"}
    _train(config, opening, all_data, save, output_format, **preset)


def _keys(data: str | None, bases: list[str] | None, seed: int | None) -> dict[str, Any]:
    return {"data.source": data, "bases": ",".join(bases) if bases else None, "seed": seed}


def _train(
    config: "Config",
    opening: Any,
    all_data: bool,
    save: Path | None,
    output_format: str,
    **preset: Any,
) -> None:
    with shared.session(*opening) as session:
        from rlsvdpp.api import training

        sources, how = training.Sources(), training.Preset(**preset)
        report, _ = training.train(config, session, sources, how, all_data, save or False)
    shared.show(report, output_format)
