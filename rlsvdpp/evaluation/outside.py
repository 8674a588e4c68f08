"""Another tool's predictions or lists, matched to our test part."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.queries import codes_in
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.respelling import respelt_codes
from rlsvdpp.datasets.splits import Fold, Split
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Ids
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import counted, notes

_PREDICTION = ("prediction predicted predictedrating pred est estimate yhat rhat", "score")


@dataclass(frozen=True)
class OutsideRows:
    columns: dict[str, Array]
    ids: dict[str, Ids]

    def of_fold(self, fold: Fold) -> "OutsideRows":
        keep = np.ones(len(self.columns["user"]), np.bool_)
        for role, value in (("seed", fold.seed), ("fold", fold.index)):
            keep &= self.columns.get(role, value) == value
        return replace(self, columns={role: each[keep] for role, each in self.columns.items()})

    def codes(self, role: str, known: Ids) -> Codes:
        return respelt_codes(known, self.ids[role])[self.columns[role]]


def read_outside(name: str, source: Any, task: str) -> OutsideRows:
    from rlsvdpp.datasets.reading import ITEM, USER, Role, read_columns

    # Some tools name their predictions `rating`. Among lists, that would be the truth.
    names = (*_PREDICTION, "rating") if task == "rating" else _PREDICTION
    numbers = {"prediction": names, "rank": (), "seed": (), "fold": ()}
    roles = [Role(role, "number", names, required=False) for role, names in numbers.items()]
    rows = read_columns(source, DataConfig(), (USER, ITEM, *roles))
    columns = rows.values
    if "prediction" not in columns and (task == "rating" or "rank" not in columns):
        wanted = "prediction" if task == "rating" else "rank or score"
        raise InputError(f"{name}: {rows.name} needs a header with user, item and {wanted}.")
    return OutsideRows(columns, rows.ids)


def outside_predictions(name: str, rows: OutsideRows, test: Ratings) -> Floats:
    users, items = rows.codes("user", test.user_ids), rows.codes("item", test.item_ids)
    known = (users >= 0) & (items >= 0)
    keys = users[known].astype(np.int64) * test.n_items + items[known]
    order = np.argsort(keys)
    keys, values = keys[order], rows.columns["prediction"][known][order]
    wanted = test.users.astype(np.int64) * test.n_items + test.items
    first, stop = np.searchsorted(keys, wanted), np.searchsorted(keys, wanted, side="right")
    for bad, problem in ((first == stop, "misses"), (stop - first > 1, "repeats")):
        if bad.any():
            user, item = test.user_ids[test.users[bad][0]], test.item_ids[test.items[bad][0]]
            raise InputError(
                f"{name} {problem} {bad.sum():,} of the {len(test):,} test rows, such as user "
                f"'{user}' with item '{item}'. It needs one prediction for each row of the "
                "test.csv that split writes with this config, and seed and fold columns where "
                "splits overlap."
            )
    if np.array_equal(values[first], test.values):
        raise InputError(f"{name} holds the test ratings themselves. Add a prediction column.")
    return values[first]


def outside_lists(name: str, rows: OutsideRows, split: Split, user_ids: Ids, k: int) -> Codes:
    """An item that training lacks keeps its place as a miss. One that the user has seen goes."""
    train, test = split.train, split.held_out
    asked = rows.codes("user", test.user_ids).astype(np.int64), rows.codes("item", test.item_ids)
    held = test.users.astype(np.int64) * test.n_items + test.items
    is_held = (asked[1] >= 0) & np.isin(asked[0] * test.n_items + asked[1], held)
    if len(is_held) and is_held[asked[0] >= 0].all():
        raise InputError(f"{name} ranks only held-out items. Lists must come from all the items.")
    lists, items = rows.codes("user", user_ids), rows.codes("item", train.item_ids)
    if len(missing := np.setdiff1d(np.arange(len(user_ids)), lists)):
        raise InputError(
            f"{name} misses {len(missing):,} of the {len(user_ids):,} test users, such as "
            f"'{user_ids[missing[0]]}'. It needs a list for each user of the test.csv that split "
            "writes with this config."
        )
    users = codes_in(train.user_ids, user_ids)[lists].astype(np.int64)
    rated = train.users.astype(np.int64) * train.n_items + train.items
    seen = (lists >= 0) & (items >= 0) & np.isin(users * train.n_items + items, rated)
    if seen.any():
        notes.info("%s: left out %s that training had.", name, counted(seen.sum(), "listed pair"))
    places = rows.columns["rank"] if "rank" in rows.columns else -rows.columns["prediction"]
    keep = (lists >= 0) & ~seen
    lists, items, places = lists[keep], items[keep], places[keep]
    pairs = lists.astype(np.int64) * len(rows.ids["item"]) + rows.columns["item"][keep]
    if len(np.unique(pairs)) < len(pairs):
        raise InputError(f"{name} lists an item twice for a user. Give one model's lists a file.")
    # The file's order may not settle ties: it could have the relevant item first.
    order = np.lexsort((np.random.default_rng(0).permutation(train.n_items)[items], places, lists))
    lists, items = lists[order], items[order]
    ranks = np.arange(len(lists)) - np.searchsorted(lists, lists)
    output = np.full((len(user_ids), k), -1, np.int32)
    output[lists[ranks < k], ranks[ranks < k]] = items[ranks < k]
    return output
