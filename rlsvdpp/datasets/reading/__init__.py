"""Ratings and requests from files and DataFrames, as people have them.

A source becomes a `Table` of Arrow cells (`files`, `text`, `typed`), `roles` says what its columns
mean, and `collect` turns those into arrays with `ids`, `numbers` and `times`.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.queries import Requests
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.reading.collect import collect_ratings, collect_requests
from rlsvdpp.datasets.reading.files import open_table
from rlsvdpp.datasets.reading.roles import RATING_ROLES, REQUEST_ROLES, USUAL_RATING
from rlsvdpp.datasets.reading.typed import FrameTable
from rlsvdpp.runtime.progress import Progress, silent

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["ratings_from_frame", "read_ratings", "read_requests", "requests_from_frame"]


def read_ratings(
    path: Path, data: DataConfig, progress: Progress = silent, name: str | None = None
) -> Ratings:
    """A file's ratings, repeated pairs included. `name` stands for it in the summary note."""
    with open_table(path, data, RATING_ROLES) as table:
        return collect_ratings(table, data, progress, name or path.name)


def read_requests(path: Path, data: DataConfig, largest_rating: float = USUAL_RATING) -> Requests:
    """A file's (user, item, optional time) rows, in its order. `-` is standard input."""
    with open_table(path, data, REQUEST_ROLES) as table:
        return collect_requests(table, data, largest_rating)


def ratings_from_frame(frame: "pd.DataFrame", data: DataConfig) -> Ratings:
    return collect_ratings(FrameTable(frame), data, silent, "DataFrame")


def requests_from_frame(
    frame: "pd.DataFrame", data: DataConfig, largest_rating: float = USUAL_RATING
) -> Requests:
    return collect_requests(FrameTable(frame), data, largest_rating)
