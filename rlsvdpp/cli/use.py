"""The `predict` and `recommend` commands."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rlsvdpp.cli.options import Format, FormatOption, Shared, path_option, takes
from rlsvdpp.cli.terminal import progress_display
from rlsvdpp.runtime.progress import notes

if TYPE_CHECKING:
    from rlsvdpp.serving.predictor import Predictor

ModelOption = Annotated[Path, path_option("FILE", "A file that --save wrote.")]
Order = StrEnum("Order", "liking rating")


@takes("plugins", "assignments")
def predict(
    shared: Shared,
    pairs: Annotated[
        Path, Argument(metavar="PAIRS", help="A file of user, item and optional time, or -.")
    ],
    model: ModelOption,
    output_format: FormatOption = Format.csv,
) -> None:
    """Predict a rating for each pair in a file.

    \b
    Example:
      rlsvdpp predict --model rl-svdpp.npz pairs.csv
    """
    from rlsvdpp.api import using
    from rlsvdpp.report.columns import print_blocks

    data = shared.config().data
    predictor, title = _loaded(model, shared.plugins)
    print_blocks(title, [using.predict(predictor, pairs, data)], output_format)


@takes("plugins", "assignments")
def recommend(
    shared: Shared,
    model: ModelOption,
    users: Annotated[
        list[str] | None, Option("--user", metavar="ID", help="Repeatable.", show_default="all")
    ] = None,
    n: Annotated[int, Option("-n", min=1, metavar="N", help="Items in each list.")] = 10,
    history: Annotated[Path | None, path_option("FILE", "New users' rows, or fresh ones.")] = None,
    items: Annotated[
        Path | None, path_option("FILE", "The only items to list, and titles.")
    ] = None,
    similar_to: Annotated[
        list[str] | None, Option(metavar="ITEM", help="List items like this one. Repeatable.")
    ] = None,
    order: Annotated[
        Order | None,
        Option(case_sensitive=False, help="A rating model's order: likely likes, or top ratings."),
    ] = None,
    explore: Annotated[
        float,
        Option(metavar="C", help="With a bayes model, add C × uncertainty to each rating (UCB)."),
    ] = 0.0,
    output_format: FormatOption = Format.csv,
) -> None:
    """List each user's best unseen items.

    \b
    Example:
      rlsvdpp recommend --model model.npz --user 1 -n 5 --format table
    """
    from rlsvdpp.api import using
    from rlsvdpp.report.columns import print_blocks

    data = shared.config().data
    predictor, title = _loaded(model, shared.plugins)
    ids, like = ([name.strip() for name in each] if each else None for each in (users, similar_to))
    wish = using.Wish(n, order and order.value, explore)
    with progress_display(streaming=True) as progress:
        blocks = using.recommend(predictor, wish, data, ids, history, items, like, progress)
        print_blocks(title, blocks, output_format)


def _loaded(path: Path, plugins: list[str] | None) -> tuple["Predictor", str]:
    from rlsvdpp.runtime.plugins import load_plugins
    from rlsvdpp.serving.model_file import load_predictor

    predictor = load_predictor(path, load_plugins(plugins or []))
    title = f"{predictor.about.label}, trained on {predictor.about.provenance.get('data')}"
    notes.info("Model: %s", title)
    return predictor, title
