"""The `predict` and `recommend` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rlsvdpp.cli import options as shared
from rlsvdpp.cli.terminal import progress_display
from rlsvdpp.runtime.progress import notes

if TYPE_CHECKING:
    from rlsvdpp.experiments.predictor import Predictor

ModelOption = Annotated[
    Path, Option(metavar="FILE", callback=shared.expanded, help="A file that --save wrote.")
]


def predict(
    pairs: Annotated[
        Path, Argument(metavar="PAIRS", help="A file of user, item and optional time, or -.")
    ],
    model: ModelOption,
    assignments: shared.SetOption = None,
    output_format: shared.FormatOption = shared.Format.csv,
) -> None:
    """Predict a rating for each pair in a file.

    \b
    Example:
      rlsvdpp predict --model rl-svdpp.npz pairs.csv
    """
    from rlsvdpp.datasets.reading import read_requests
    from rlsvdpp.report.columns import print_blocks

    data = shared.build_config(None, assignments, {}).data
    predictor, title = _loaded(model)
    columns = predictor.predict(read_requests(pairs, data, predictor.largest_rating))
    if unknown := int((~(columns["known_user"] & columns["known_item"])).sum()):
        notes.info("Pairs with an unknown user or item, scored by what is known: %s", unknown)
    print_blocks(title, [columns], output_format)


def recommend(
    model: ModelOption,
    users: Annotated[
        list[str] | None, Option("--user", metavar="ID", help="Repeatable.", show_default="all")
    ] = None,
    n: Annotated[int, Option("-n", min=1, help="Items for each user.")] = 10,
    explore: Annotated[
        float,
        Option(metavar="C", help="With a bayes model, rank by mean + C × uncertainty (UCB)."),
    ] = 0.0,
    output_format: shared.FormatOption = shared.Format.csv,
) -> None:
    """List each user's best unrated items.

    \b
    Example:
      rlsvdpp recommend --model rl-svdpp.npz --user 1 -n 5 --format table
    """
    from rlsvdpp.report.columns import print_blocks

    predictor, title = _loaded(model)
    ids = [user.strip() for user in users] if users else None
    with progress_display(streaming=True) as progress:
        print_blocks(title, predictor.recommend(ids, n, explore, progress), output_format)


def _loaded(path: Path) -> tuple["Predictor", str]:
    from rlsvdpp.experiments.model_file import load_predictor
    from rlsvdpp.experiments.planning import model_name

    predictor = load_predictor(path)
    name = model_name(predictor.base_name, predictor.correction_name)
    title = f"{name}, trained on {predictor.provenance.get('data')}"
    notes.info("Model: %s", title)
    return predictor, title
