"""The `train` command, and its presets `train-svdpp` and `train-q`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rlsvdpp.cli.options import Shared, path_option, takes_all_but

Bases = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A model to train. Repeatable.", show_default="the config's bases"),
]
Correction = Annotated[
    str | None, Option(metavar="NAME", help="The one correction, such as q or trace.")
]
Save = Annotated[Path | None, path_option("FILE", "Save one model for predict and recommend.")]
AllData = Annotated[
    bool, Option("--all-data", help="Train on every rating, and keep no test part.")
]


@takes_all_but("alpha", "gamma", "plot")
def train(
    shared: Shared,
    base: Bases = None,
    correction: Correction = None,
    save: Save = None,
    all_data: AllData = False,
) -> None:
    """Compare models on validation, and keep the best.

    \b
    Example:
      rlsvdpp train --data ratings.csv --set task=ranking --all-data --save model.npz
    """
    _train("train", shared, base, correction, save, all_data)


@takes_all_but("alpha", "gamma", "plot")
def train_svdpp(
    shared: Shared, base: Bases = None, save: Save = None, all_data: AllData = False
) -> None:
    """Fit the base models and store them.

    \b
    Example:
      rlsvdpp train-svdpp --config ml1m.yaml --base svdpp --save svdpp.npz
    """
    _train("train-svdpp", shared, base, "none", save, all_data)


@takes_all_but()
def train_q(
    shared: Shared,
    base: Bases = None,
    correction: Correction = None,
    save: Save = None,
    all_data: AllData = False,
) -> None:
    """Learn the Q-table, or a trace, on each base model.

    \b
    Example:
      rlsvdpp train-q --config ml1m.yaml --plot --save rl-svdpp.npz
    """
    _train("train-q", shared, base, correction, save, all_data)


def _train(
    command: str, shared: Shared, bases: Bases, correction: Correction, save: Save, all_data: bool
) -> None:
    config = shared.config({"bases": ",".join(bases) if bases else None})
    with shared.session() as session:
        from rlsvdpp.api import training

        report, _ = training.train(config, session, command, correction, all_data, save or False)
    shared.show(report)
