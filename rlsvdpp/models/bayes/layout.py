"""The training rows as the sampler walks them: by user and by item, in shards for threads."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Array, Codes, Indices
from rlsvdpp.runtime.compiled import kernel

_ROWS_FOR_TWO_SHARDS = 20_000


@kernel
def gather(values: Array, order: Array, out: Array) -> None:
    """out = values[order], without NumPy's checks and copies."""
    for row in range(len(order)):
        out[row] = values[np.uint32(order[row])]


@kernel
def subtract(changes: Array, groups: Codes, residuals: Array) -> None:
    """residuals −= changes[groups]."""
    for row in range(len(groups)):
        residuals[row] -= changes[np.uint32(groups[row])]


@dataclass(frozen=True)
class Side:
    """Owner n (a user or an item) has rows starts[n]:starts[n + 1], each with one partner."""

    starts: Indices
    partners: Codes

    def __len__(self) -> int:
        return len(self.starts) - 1

    def shards(self) -> list[slice]:
        """Runs of owners with about equal rows. They follow from the data, never the threads."""
        rows = len(self.partners)
        count = max(2 * round((rows / _ROWS_FOR_TWO_SHARDS) ** 0.5), 1)
        edges = np.unique(np.searchsorted(self.starts, np.linspace(0, rows, count + 1)))
        return [slice(first, last) for first, last in pairwise(edges.tolist())]

    def starts_of(self, shard: slice) -> Indices:
        return self.starts[shard.start : shard.stop + 1]

    def rows_of(self, shard: slice) -> slice:
        return slice(self.starts[shard.start], self.starts[shard.stop])


def sides_of(train: Ratings) -> tuple[Side, Side, Codes]:
    """The rows by user and by item, and the order that turns the first into the second."""
    order = np.argsort(train.items, kind="stable").astype(np.int32)
    item_starts = np.append(0, np.cumsum(np.bincount(train.items)))
    return Side(train.starts, train.items), Side(item_starts, train.users[order]), order
