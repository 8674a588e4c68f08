"""Ratings, requests and other tables from files and DataFrames, as people have them.

A source becomes a `Table` of Arrow cells (`files`, `text`, `typed`), `headers` or `positions` says
which column fills which `Role`, and `collect` makes arrays with a `Column` of each role's kind.

`remembered` is the training file's `Dataset.reading`. It applies where it suits the new source,
and `data` wins over it. `train` is the training ratings, whose ids tell which way round a file
without a header is.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.markers import marker_advice, markers_in
from rlsvdpp.datasets.queries import Requests
from rlsvdpp.datasets.ratings import Ratings, canonical_ratings
from rlsvdpp.datasets.reading.collect import Rows
from rlsvdpp.datasets.reading.files import Source, open_table
from rlsvdpp.datasets.reading.roles import ITEM, RATING, TIME, TITLES, USER, Job, Role, spelling
from rlsvdpp.datasets.reading.summary import describe_ratings
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import Progress, counted, notes, silent

__all__ = ["ITEM", "RATING", "TIME", "USER", "Role", "Rows", "Source"]

_DEFAULTS = DataConfig()
_RATINGS = (USER, ITEM, RATING, TIME)
_REQUESTS = (
    replace(USER, verbatim=True),
    replace(ITEM, verbatim=True),
    replace(RATING, kind="unread", blanks=True),
    replace(TIME, blanks=True),
)
_ITEMS = (
    replace(ITEM, names=(*ITEM.names[:2], "id", *ITEM.names[2:])),
    Role("title", "text", (TITLES, "name"), required=False, blanks=True),
)


@dataclass(frozen=True)
class RatingFile:
    ratings: Ratings
    """With repeated pairs. Where the source has no ratings, every value is 1."""
    has_ratings: bool
    reading: DataConfig
    time_advice: str


def read_columns(
    source: Source,
    data: DataConfig,
    roles: tuple[Role, ...],
    remembered: DataConfig | None = None,
    progress: Progress = silent,
) -> Rows:
    """Any table's columns, in its own order and unmerged. It may have no rows."""
    return _read(source, Job(tuple(roles), data, remembered or _DEFAULTS), progress)


def read_rating_file(
    source: Source,
    data: DataConfig,
    progress: Progress = silent,
    name: str | None = None,
    remembered: DataConfig | None = None,
    train: Ratings | None = None,
    asks: bool = True,
) -> RatingFile:
    """Ratings or interactions. `name` stands for the source in the summary note."""
    rows = _read(source, Job(_RATINGS, data, remembered or _DEFAULTS, train), progress, name)
    columns, has_ratings = rows.values, "rating" in rows.values
    if not has_ratings:
        _refuse_second_header(rows)  # No rating would trip over it.
        columns["rating"] = np.ones(rows.count)
    unrated = data.unrated if has_ratings else None
    keep = ~np.isin(columns["rating"], unrated) if unrated else slice(None)
    asks = asks and has_ratings and data.unrated != () and data.scale is None
    if asks and (markers := markers_in(columns["rating"][keep], train)):
        advice = marker_advice(columns["rating"][keep], markers, data.unrated)
        raise rows.error("rating", int((columns["rating"] == markers[0]).argmax()), advice)
    users, items, values = (columns.pop(role)[keep] for role in ("user", "item", "rating"))
    times = columns.pop("time")[keep] if "time" in columns else None
    if not len(values):
        raise InputError(f"{rows.name} holds no ratings{' but data.unrated' * bool(rows.count)}.")
    ids = rows.ids["user"].tolist(), rows.ids["item"].tolist()
    ratings = canonical_ratings(users, items, values, times, *ids)
    del users, items, values, times  # Counting the repeats needs their room.
    n_dropped = rows.count - len(ratings)
    dropped = f"; dropped {counted(n_dropped, 'unrated row')}" if n_dropped else ""
    summary = f"{describe_ratings(ratings, has_ratings)}. {rows.described}{dropped}."
    notes.info("%s: %s", name or _short(source), f"{summary} {rows.time_advice}".strip())
    return RatingFile(ratings, has_ratings, rows.reading, rows.time_advice)


def read_history(
    source: Source, data: DataConfig, remembered: DataConfig | None, train: Ratings | None = None
) -> RatingFile:
    """More rows for a trained model. Its markers are dropped, and no others are asked about."""
    old = remembered or _DEFAULTS
    data = structs.replace(
        data,
        unrated=old.unrated if data.unrated is None else data.unrated,
        scale=data.scale or old.scale,
        skip_incomplete=data.skip_incomplete or old.skip_incomplete,
    )
    return read_rating_file(source, data, remembered=old, train=train, asks=False)


def read_requests(
    source: Source,
    data: DataConfig,
    largest_rating: float = Job.largest_rating,
    remembered: DataConfig | None = None,
    train: Ratings | None = None,
) -> Requests:
    """(user, item, optional time) rows, in the source's order. The path `-` is standard input."""
    rows = _read(source, Job(_REQUESTS, data, remembered or _DEFAULTS, train, largest_rating))
    notes.info("%s: %s. %s.", rows.name, counted(rows.count, "pair"), rows.described)
    users, items, times = rows.values["user"], rows.values["item"], rows.values.get("time")
    return Requests(users, items, times, rows.ids["user"], rows.ids["item"])


def read_items(
    source: Source, data: DataConfig = _DEFAULTS, remembered: DataConfig | None = None
) -> dict[str, str]:
    """Each listed item's title, or "" where it has none, or several, as reviews have."""
    rows = read_columns(source, data, _ITEMS, remembered)
    items, titles = rows.ids["item"], np.full(len(rows.ids["item"]), "", object)
    if "title" in rows.values:
        filled = rows.values["title"] >= 0
        codes, named = rows.values["item"][filled], rows.values["title"][filled]
        chosen = np.zeros(len(items), np.int32)
        chosen[codes] = named
        titles[codes] = rows.ids["title"][named]
        titles[codes[chosen[codes] != named]] = ""
    return dict(zip(items, titles, strict=True))


def has_titles(reading: DataConfig) -> bool:
    """Whether a ratings file has a column of titles besides its items. `name` may be the user's."""
    others = [name for name in reading.names or () if name != reading.columns.item]
    return any(spelling(name) in TITLES.split() for name in others)


def _read(source: Source, job: Job, progress: Progress = silent, name: str | None = None) -> Rows:
    with open_table(source, job) as table:
        if table.form.get("separator") == job.remembered.separator and not job.data.decimal:
            job = job.with_data(decimal=job.remembered.decimal)
        return Rows(table, job, progress, f"Reading {name or _short(source)}")


def _refuse_second_header(rows: Rows) -> None:
    heads = [rows.ids[role] == getattr(rows.reading.columns, role) for role in ("user", "item")]
    if (again := heads[0][rows.values["user"]] & heads[1][rows.values["item"]]).any():
        raise rows.error("user", int(again.argmax()), "the header comes again. Remove it")


def _short(source: Source) -> str:
    return source.name if isinstance(source, Path) else "DataFrame"
