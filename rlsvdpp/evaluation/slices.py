"""Parts of the held-out rows on which models may differ. Training rows set every boundary."""

from collections.abc import Iterator, Sequence

import numpy as np

from rlsvdpp.corrections.levels import nearest_level
from rlsvdpp.datasets.splits import Split
from rlsvdpp.runtime.arrays import Array, Mask

_MOST_LEVELS = 11


def slice_masks(split: Split, kinds: Sequence[str]) -> Iterator[tuple[tuple[str, str], Mask]]:
    for kind in kinds:
        labels, numbers = _classes(split, kind)
        for number, label in enumerate(labels):
            yield (kind, label), numbers == number


def _classes(split: Split, kind: str) -> tuple[list[str], Array]:
    train, queries = split.train, split.queries
    if kind == "known":
        unknown = (queries.users < 0) + 2 * (queries.items < 0)
        return ["both known", "new user", "new item", "both new"], unknown
    if kind == "popularity":  # Each class holds a third of the training rows.
        counts = np.bincount(train.items, minlength=train.n_items + 1)
        return ["tail", "middle", "head"], _thirds(counts[train.items], counts[queries.items])
    if kind == "activity":  # Each class holds a third of the users.
        counts = np.bincount(train.users, minlength=train.n_users + 1)
        return ["light", "medium", "heavy"], _thirds(counts[:-1], counts[queries.users])
    levels, values = train.distinct_values, split.held_out.values
    if len(levels) > _MOST_LEVELS:
        return ["low", "middle", "high"], _thirds(train.values, values)
    return [f"{level:g}" for level in levels], nearest_level(levels, values)


def _thirds(sample: Array, values: Array) -> Array:
    return np.searchsorted(np.quantile(sample, [1 / 3, 2 / 3]), values)
