"""The `evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rlsvdpp.cli import options as shared
from rlsvdpp.cli.inputs import open_data, rating_config, reporting, require_writable
from rlsvdpp.cli.terminal import progress_display
from rlsvdpp.runtime.files import atomic_write
from rlsvdpp.runtime.progress import notes

if TYPE_CHECKING:
    from rlsvdpp.experiments.evaluation import Evaluation
    from rlsvdpp.experiments.workbench import Workbench


def evaluate(
    config_name: shared.ConfigOption = None,
    data: shared.DataOption = None,
    alpha: shared.AlphaOption = None,
    gamma: shared.GammaOption = None,
    predictions: Annotated[
        Path | None,
        Option(
            metavar="FILE.csv", callback=shared.expanded, help="Write every test prediction here."
        ),
    ] = None,
    assignments: shared.SetOption = None,
    seed: shared.SeedOption = None,
    output_format: shared.FormatOption = shared.Format.table,
    plot: shared.PlotOption = False,
    jobs: shared.JobsOption = None,
    data_dir: shared.DataDirOption = shared.DATA_DIR,
    work_dir: shared.WorkDirOption = shared.WORK_DIR,
) -> None:
    """Score base models and corrections on held-out ratings.

    With neither --config nor --data, a built-in synthetic demo runs.

    \b
    Example:
      rlsvdpp evaluate --config ml1m.yaml
    """
    options = {"seed": seed, "q.alpha": alpha, "q.gamma": gamma}
    config = rating_config(config_name, assignments, data, options)
    require_writable(predictions, config_name, config, data_dir)
    with progress_display() as progress:
        dataset, bench = open_data(config.data, data_dir, work_dir, jobs, progress)
        from rlsvdpp.experiments.evaluation import evaluate, prediction_blocks
        from rlsvdpp.experiments.planning import resolved
        from rlsvdpp.report.columns import csv_text
        from rlsvdpp.report.evaluation import evaluation_report

        config = resolved(config, bench)
        evaluation = evaluate(bench, config, keep_predictions=predictions is not None)
    report = evaluation_report(evaluation, dataset.name)
    with reporting("evaluate", config, dataset, report, work_dir, output_format) as folder:
        if predictions is not None:
            from gzip import compress

            pieces = map(str.encode, csv_text(prediction_blocks(bench, evaluation)))
            with atomic_write(predictions) as stream:
                stream.writelines(map(compress, pieces) if predictions.suffix == ".gz" else pieces)
            notes.info("Predictions: %s", predictions)
        if plot:
            _draw(bench, evaluation, dataset.name, report.tables[0].title, folder)


def _draw(
    bench: "Workbench", evaluation: "Evaluation", data_name: str, title: str, folder: Path
) -> None:
    from rlsvdpp.experiments.training import train
    from rlsvdpp.report.rating_figures import draw_gains, draw_q_table

    draw_gains(evaluation.results, title, folder)
    if "q" in (evaluation.config.corrections or ()):
        for model in train(bench, evaluation.config, "q", all_data=False):
            draw_q_table(model, data_name, folder)
