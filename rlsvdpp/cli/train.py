"""The `train-svdpp` and `train-q` commands."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rlsvdpp.cli import options as shared
from rlsvdpp.cli.inputs import open_data, rating_config, reporting, require_writable
from rlsvdpp.cli.terminal import progress_display
from rlsvdpp.runtime.progress import notes

if TYPE_CHECKING:
    from rlsvdpp.config import Config
    from rlsvdpp.datasets.sources import Dataset
    from rlsvdpp.experiments.training import Trained


class Learned(StrEnum):
    q = "q"
    trace = "trace"


BaseOption = Annotated[
    str | None,
    Option(metavar="NAME", help="svd, svdpp or bayes.", show_default="the config's bases"),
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


def train_svdpp(
    config_name: shared.ConfigOption = None,
    data: shared.DataOption = None,
    base: BaseOption = None,
    save: SaveOption = None,
    all_data: AllDataOption = False,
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
    options = {"seed": seed, "bases": base, "corrections": ""}
    config = rating_config(config_name, assignments, data, options)
    config, dataset, models = _train(config_name, config, save, all_data, jobs, data_dir, work_dir)
    from rlsvdpp.report.training import fits_report

    report = fits_report(models, dataset.name)
    with reporting(
        "train-svdpp", config, dataset, report, work_dir, output_format, all_data=all_data
    ):
        pass


def train_q(
    config_name: shared.ConfigOption = None,
    data: shared.DataOption = None,
    base: BaseOption = None,
    correction: Annotated[
        Learned | None,
        Option(case_sensitive=False, help="What to learn.", show_default="the config's, or q"),
    ] = None,
    alpha: shared.AlphaOption = None,
    gamma: shared.GammaOption = None,
    save: SaveOption = None,
    all_data: AllDataOption = False,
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
    options = {"seed": seed, "bases": base, "corrections": correction and correction.value}
    options |= {"q.alpha": alpha, "q.gamma": gamma}
    config = rating_config(config_name, assignments, data, options, one_correction=True)
    config, dataset, models = _train(config_name, config, save, all_data, jobs, data_dir, work_dir)
    from rlsvdpp.report.training import corrections_report

    for fit in (model.fit for model in models):
        notes.info("%s %s", "Reused the fit in" if fit.reused else "Stored a new fit in", fit.path)
    report = corrections_report(models, dataset.name)
    with reporting(
        "train-q", config, dataset, report, work_dir, output_format, all_data=all_data
    ) as folder:
        if plot and config.corrections == ("q",):
            from rlsvdpp.report.rating_figures import draw_q_table

            for model in models:
                draw_q_table(model, dataset.name, folder)
        elif plot:
            notes.info("--plot draws Q-tables, and a trace has none.")


def _train(
    config_name: str | None,
    config: "Config",
    save: Path | None,
    all_data: bool,
    jobs: int | None,
    data_dir: Path,
    work_dir: Path,
) -> tuple["Config", "Dataset", list["Trained"]]:
    require_writable(save, config_name, config, data_dir)
    with progress_display() as progress:
        dataset, bench = open_data(config.data, data_dir, work_dir, jobs, progress)
        from rlsvdpp.experiments.model_file import save_predictor
        from rlsvdpp.experiments.planning import model_name, resolved
        from rlsvdpp.experiments.training import for_saving, main_base, train

        [correction] = resolved(config, bench).corrections or ["none"]
        config = config if save is None else for_saving(config)
        models = train(bench, config, correction, all_data)
    if save is not None:
        base = main_base(config)
        save_predictor(models[config.bases.index(base)].predictor(dataset), save)
        notes.info("Saved %s in %s", model_name(base, correction), save)
    return config, dataset, models
