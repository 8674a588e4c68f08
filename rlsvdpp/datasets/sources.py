"""From `data.source` to ratings: the demo, a MovieLens set, or the user's file or DataFrame."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from rlsvdpp.config.data import DEMO, DataConfig, MinRatings
from rlsvdpp.datasets.movielens import MovieLens, known_set
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.respelling import spelt_alike, titles_of
from rlsvdpp.datasets.synthetic import synthetic_clicks, synthetic_ratings
from rlsvdpp.runtime.errors import InputError, suggestion
from rlsvdpp.runtime.files import user_path
from rlsvdpp.runtime.progress import Progress, counted, notes, silent

if TYPE_CHECKING:
    import pandas as pd

    from rlsvdpp.datasets.reading import Source

FRAME = "DataFrame"
_DEMOS: dict[str, Callable[[], Ratings]] = {
    DEMO: synthetic_ratings,
    f"{DEMO}-clicks": synthetic_clicks,
}


@dataclass(frozen=True)
class Dataset:
    name: str
    ratings: Ratings
    """Repeated (user, item) pairs are still in."""
    test: Ratings | None = None
    synthetic: bool = False
    reading: DataConfig = field(default_factory=DataConfig)
    """How the source was read, for a model to remember. It holds no paths."""
    time_advice: str = ""
    """Where no time was read, a sentence on the columns that could be it."""
    titles: Callable[[], dict[str, str]] = dict
    """Item id to title. Most jobs need none, so they are read on demand."""


def load_ratings(
    data: DataConfig,
    data_dir: Path,
    progress: Progress = silent,
    frame: "pd.DataFrame | None" = None,
    test_frame: "pd.DataFrame | None" = None,
) -> Dataset:
    """The ratings that the config names, or the DataFrames that stand in for its files.

    A missing MovieLens set is downloaded.
    """
    known = None
    if frame is None and (demo := data.source.lower()) in _DEMOS:
        dataset = Dataset(f"synthetic {demo}", _DEMOS[demo](), synthetic=True)
    else:
        from rlsvdpp.datasets.reading import read_rating_file  # The demo need not wait for Arrow.

        name, source, known = _located(data.source, frame, data_dir, progress)
        file = read_rating_file(source, data, progress, name)
        own_titles = partial(_titles, source, data, file.reading)
        titles = partial(known.titles, data_dir) if known else own_titles
        dataset = Dataset(name, file.ratings, None, False, file.reading, file.time_advice, titles)
    ratings, test = dataset.ratings, None
    if data.test is not None or test_frame is not None:
        name, source, _ = _located(_beside(data.test or "", known), test_frame, data_dir, progress)
        ratings, test = spelt_alike(ratings, _test_ratings(dataset, name, source, data, progress))
    if data.titles is not None:  # Now, so that a fault in the file costs no fit.
        from rlsvdpp.datasets.reading import read_items

        listed = read_items(user_path(data.titles), remembered=dataset.reading)
        if not (found := titles_of(ratings.item_ids, listed)):
            raise InputError(f"{data.titles} has a title for none of the items of {dataset.name}.")
        dataset = replace(dataset, titles=found.copy)
    return replace(dataset, ratings=_core(ratings, data.min_ratings, dataset.name), test=test)


def _test_ratings(
    train: Dataset, name: str, source: "Source", data: DataConfig, progress: Progress
) -> Ratings:
    from rlsvdpp.datasets.reading import read_rating_file

    test = read_rating_file(source, data, progress, name, train.reading, train.ratings)
    lacks = {
        "time": train.ratings.times is not None and test.ratings.times is None,
        "rating": train.ratings.is_rated and not test.has_ratings,
    }
    for role in filter(lacks.get, lacks):
        raise InputError(
            f"{train.name} has {role}s and {name} has none. Add them, or set "
            f"data.columns.{role}=none to use no {role}s."
        )
    return test.ratings


def _titles(source: "Source", data: DataConfig, reading: DataConfig) -> dict[str, str]:
    """From a column beside the item's id. A pipe cannot be read again, and gives none."""
    from rlsvdpp.datasets.reading import has_titles, read_items

    is_pipe = isinstance(source, Path) and not (source.is_file() or source.is_dir())
    if is_pipe or not has_titles(reading):
        return {}
    again = structs.replace(
        data, columns=reading.columns, separator=reading.separator, skip_incomplete=True
    )
    try:
        titles = read_items(source, again)
    except InputError:  # Nobody asked for them, so they must not cost a fitted model.
        return {}
    named = {item: title for item, title in titles.items() if title}
    return named if 2 * len(named) > len(titles) else {}  # Else they head reviews, not items.


def _core(ratings: Ratings, least: MinRatings, name: str) -> Ratings:
    """The k-core: users and items with too few distinct pairs go, until none has too few."""
    if max(least.user, least.item) <= 1:
        return ratings
    pairs = ratings.without_repeats()
    users, items = pairs.users, pairs.items
    while True:
        good_users = np.bincount(users, minlength=ratings.n_users) >= max(least.user, 1)
        good_items = np.bincount(items, minlength=ratings.n_items) >= max(least.item, 1)
        if (keep := good_users[users] & good_items[items]).all():
            break
        users, items = users[keep], items[keep]
    if not len(users):
        raise InputError(
            f"Nothing is left of {name} once each user must have {counted(least.user, 'item')} "
            f"and each item {counted(least.item, 'user')}. Lower data.min_ratings."
        )
    core = ratings.subset(good_users[ratings.users] & good_items[ratings.items])
    notes.info(
        "data.min_ratings dropped %s, %s and %s, which leaves %s.",
        counted(ratings.n_users - core.n_users, "user"),
        counted(ratings.n_items - core.n_items, "item"),
        counted(len(ratings) - len(core), "row"),
        counted(len(core), "row"),
    )
    return core


def _beside(test: str, known: MovieLens | None) -> str:
    """`u1.test` is the source set's own file, unless the user has a file at that path."""
    path = Path(test)
    if known and path.is_absolute() and path.name in known.files and not path.exists():
        return f"{known.name}/{path.name}"
    return test


def _located(
    source: str, frame: "pd.DataFrame | None", data_dir: Path, progress: Progress
) -> tuple[str, "Source", MovieLens | None]:
    """A source's short name, its file, and the MovieLens set that it belongs to."""
    if frame is not None:
        return FRAME, frame, None
    path = Path(source)
    if path.is_absolute() or path.is_file() or not source.lower().startswith("ml-"):
        return path.name, path, None
    set_name, _, file = source.partition("/")
    known = known_set(set_name)
    path = data_dir / known.folder / (file or known.ratings_file)
    if not path.is_file():
        if path.name not in known.files:
            hint = suggestion(file, known.files)
            raise InputError(f"{known.name} has no file named '{file}'. {hint}")
        from rlsvdpp.datasets.download import download_set

        download_set(known, data_dir, progress)
    return f"{known.name}/{file}" if file else known.name, path, known
