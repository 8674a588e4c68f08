"""Our ratings as Surprise's Trainset."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count, pairwise
from typing import Any

from rlsvdpp.models.algorithms import surprise
from rlsvdpp.models.sgd import Visits

BYTES_PER_RATING = 300
"""A Trainset keeps two tuples for each."""


def surprise_trainset(
    visits: Visits,
    on_pass: Callable[[int], None],
    user_ids: Sequence[Any] | None = None,
    item_ids: Sequence[Any] | None = None,
) -> Any:
    """Its inner ids are our codes, as are its raw ids unless they are given."""
    rows = list(zip(visits.items.tolist(), visits.values.tolist(), strict=True))
    spans = zip(visits.users.tolist(), pairwise(visits.starts), strict=True)
    by_user = defaultdict(list, {user: rows[first:stop] for user, (first, stop) in spans})
    by_item = defaultdict(list)
    for user, rated in by_user.items():
        for item, value in rated:
            by_item[item].append((user, value))
    passes = count(-1)  # The first pass computes the mean.

    class ReportingTrainset(surprise.Trainset):
        def all_ratings(self) -> Iterator[tuple[int, int, float]]:
            on_pass(max(next(passes), 0))
            return super().all_ratings()

    sizes = len(by_user), visits.n_items
    codes = (
        dict(zip(ids or range(size), range(size), strict=True))
        for ids, size in zip((user_ids, item_ids), sizes, strict=True)
    )
    scale = (visits.values.min(), visits.values.max())
    return ReportingTrainset(by_user, by_item, *sizes, len(rows), scale, *codes)
