"""Ids that came back from another program in another spelling."""

import re
from dataclasses import replace

import numpy as np

from rlsvdpp.datasets.queries import Queries, Requests, codes_in, locate
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Codes, Ids

_WHOLE = re.compile(r"0|-?[1-9]\d*")
_AS_FLOAT = re.compile(rf"({_WHOLE.pattern})\.0")  # pandas writes 6 so after a merge with gaps.
_ESCAPED = re.compile(r"'([=+\-@].*)", re.DOTALL)  # As our own CSV output guards a formula.


def locate_requests(train: Ratings, requests: Requests) -> Queries:
    return locate(train, requests, respelt_codes)


def respelt_codes(known: Ids, ids: Ids) -> Codes:
    """Each id's place in `known`, in either spelling, or −1."""
    codes = codes_in(known, ids)
    others = np.array([_other_spelling(name) for name in ids[codes < 0]], object)
    codes[codes < 0] = codes_in(known, others)
    return codes


def titles_of(items: Ids, titles: dict[str, str]) -> dict[str, str]:
    """The items' titles, from a list that may spell their ids in the other way."""
    found = ((item, titles.get(item) or titles.get(_other_spelling(item))) for item in items)
    return {item: title for item, title in found if title}


def _other_spelling(name: str) -> str:
    if match := _AS_FLOAT.fullmatch(name) or _ESCAPED.fullmatch(name):
        return match[1]
    return f"{name}.0" if _WHOLE.fullmatch(name) else name


def spelt_alike(train: Ratings, test: Ratings) -> tuple[Ratings, Ratings]:
    """Where one file has whole numbers for ids and the other floats, both with whole numbers."""
    train_users, test_users = _alike(train.user_ids, test.user_ids)
    train_items, test_items = _alike(train.item_ids, test.item_ids)
    return (
        replace(train, user_ids=train_users, item_ids=train_items),
        replace(test, user_ids=test_users, item_ids=test_items),
    )


def _alike(first: Ids, second: Ids) -> tuple[Ids, Ids]:
    def whole(floats: Ids, others: Ids) -> Ids:
        differ = all(map(_AS_FLOAT.fullmatch, floats)) and all(map(_WHOLE.fullmatch, others))
        return np.array([name[:-2] for name in floats], object) if differ else floats

    return whole(first, second), whole(second, first)
