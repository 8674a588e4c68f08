"""Click logs and counts. Every row counts: nothing is merged, and no user is needed."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.ratings import id_order
from rlsvdpp.datasets.reading import ITEM, RATING, TIME, USER, Role, Rows, Source, read_columns
from rlsvdpp.datasets.reading.files import open_table
from rlsvdpp.datasets.reading.roles import Job, spelling
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices, Mask
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import Progress, counted, notes
from rlsvdpp.runtime.seeds import random_stream

_ITEM = replace(ITEM, names=(*ITEM.names[:2], "arm armid action actionid", *ITEM.names[2:]))
_CLICK = Role("click", "number", ("click clicks clicked isclick", "reward rewards wins"))
_IMPRESSIONS = Role("impressions", "number", ("impressions pulls", "views"), required=False)
_PROPENSITY = Role(
    "propensity",
    "number",
    ("propensity propensityscore pscore", "probability prob actionprob"),
    required=False,
    bounds=(1e-12, 1),
)
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Log:
    name: str
    ids: list[str]
    """Sorted. An item may have no impressions."""
    impressions: Array
    clicks: Array
    """By item, as are the impressions."""
    items: Codes
    """By row, as is all that follows. Counts have no rows."""
    clicked: Mask
    propensities: Floats | None = None
    times: Floats | None = None

    def stream(self, seed: int, name: str) -> np.random.Generator:
        """By the seed alone, each day's log would meet the same draws as the day before's."""
        return random_stream(seed, name, crc32(np.append(self.impressions, self.clicks).data))

    def order(self, seed: int) -> Indices:
        """The rows by time. Ties are shuffled, in a way that the file's order does not affect."""
        key = (2 * self.items + self.clicked).astype(np.uint64)
        for column in (self.propensities, self.times):
            if column is not None:
                key += column.view(np.uint64)
                key ^= key >> np.uint64(32)
                key *= _ODD
        order = np.argsort(key)  # Rows with equal keys are alike.
        del key
        self.stream(seed, "ties").shuffle(order)
        return order if self.times is None else order[np.argsort(self.times[order], kind="stable")]


def is_log(source: Source, data: DataConfig) -> bool:
    """Whether a header names clicks, or no user. A pipe cannot be looked at beforehand."""
    if isinstance(source, Path) and not source.is_file():
        return False
    job = Job((USER, _ITEM, RATING, _CLICK), data, DataConfig())
    with open_table(source, job) as table:
        named = job.named(table.header or [])
    no_user = "user" not in named and data.columns.user in (None, "none")
    by_name = "click" in named and data.columns.rating is None
    return by_name or data.columns.click is not None or (no_user and "rating" in named)


def read_log(
    source: Source, config: Config, progress: Progress, timed: bool = False, weighed: bool = False
) -> Log:
    """Times and propensities are read only if they are asked for."""
    click = replace(_CLICK, names=(*_CLICK.names, *RATING.names))
    others = [click, _IMPRESSIONS, *[TIME] * timed, *[_PROPENSITY] * weighed]
    roles = [replace(role, blanks=not config.data.skip_incomplete) for role in others]
    rows = read_columns(source, config.data, (_ITEM, *roles), progress=progress)
    name, columns = source.name if isinstance(source, Path) else "DataFrame", rows.values
    notes.info("%s: %s. %s.", name, counted(rows.count, "row"), rows.described)
    # CSV output guards an id such as -x3 from spreadsheets with an apostrophe, which comes back.
    names = [re.sub(r"^'(?=\s*[=+\-@])", "", item) for item in rows.ids["item"]]
    ids = sorted({*names, *map(str, config.bandit.new)}, key=id_order)
    if not ids:
        raise InputError(f"{name} lists no items.")
    codes = {item: code for code, item in enumerate(ids)}
    items = np.array([codes[item] for item in names], np.int32)[columns.pop("item")]

    header = [spelling(each) for each in rows.reading.names or ()]
    if not {"impressions", "pulls", "clicks", "wins"} & set(header):
        columns.pop("impressions", None)  # Beside `click`, `views` describes the item.
    clicks = columns["click"]
    listed = np.bincount(items, minlength=len(ids))[items] == 1  # A new item has a row to itself,
    for role in columns.keys() - {"time"}:  # with nothing in it.
        listed &= np.isnan(columns[role]) | (role == "impressions") & (columns[role] == 0)
    for role, values in columns.items():
        _refuse(rows, role, np.isnan(values) & ~listed, f"the {role} is missing")
    if "impressions" in columns:
        shown, clicks = np.nan_to_num(columns["impressions"]), np.nan_to_num(clicks)
        for role, values in (("impressions", shown), ("click", clicks)):
            _refuse(rows, role, (values < 0) | (values % 1 > 0), "a count must be 0, 1, 2 or so on")
        _refuse(rows, "click", clicks > shown, "there are more clicks than impressions")
        shown, clicks = (np.bincount(items, each, len(ids)) for each in (shown, clicks))
        return Log(name, ids, shown, clicks, np.empty(0, np.int32), np.empty(0, np.bool_))
    if config.bandit.threshold is None:
        advice = "For counts, add a column 'impressions'; for ratings, set bandit.threshold"
        _refuse(
            rows, "click", (clicks != 0) & (clicks != 1) & ~listed, f"a click is 0 or 1. {advice}"
        )
    real = ~listed if listed.any() else slice(None)
    threshold = 1 if config.bandit.threshold is None else config.bandit.threshold
    items, clicked = items[real], (clicks >= threshold)[real]
    shown, clicks = (np.bincount(each, minlength=len(ids)) for each in (items, items[clicked]))
    extras = (columns[role][real] if role in columns else None for role in ("propensity", "time"))
    return Log(name, ids, shown, clicks, items, clicked, *extras)


def _refuse(rows: Rows, role: str, bad: Mask, problem: str) -> None:
    if bad.any():
        raise rows.error(role, int(bad.argmax()), problem)
