"""The same list for everyone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rlsvdpp.datasets.history import ListQueries
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.contract import Context, Estimator
from rlsvdpp.runtime.arrays import Array


def checked(arrays: Mapping[str, Array], name: str, dtype: type, *shape: int | None) -> Array:
    """A saved array, finite and of this type and shape. None stands for any length."""
    array = arrays.get(name)
    if (
        array is None
        or array.dtype != dtype
        or array.ndim != len(shape)
        or any(size not in (None, found) for size, found in zip(shape, array.shape, strict=True))
        or not np.isfinite(array).all()
    ):
        raise ValueError(f"'{name}' is missing, damaged or made for other ratings")
    return np.require(array, requirements=["C", "A", "W"])


@dataclass(frozen=True)
class PopularScorer:
    counts: Array

    def score_items(self, queries: ListQueries) -> Array:
        return np.tile(self.counts, (len(queries.users), 1))

    def to_arrays(self) -> dict[str, Array]:
        return {"counts": self.counts}


class Popular(Estimator):
    """Items by their number of relevant ratings, then by their number of ratings."""

    label = "Popular"
    predicts_ratings = False

    def fit(self, train: Ratings, context: Context) -> PopularScorer:
        hits = np.bincount(train.items, train.values >= context.relevant)
        counts = np.bincount(train.items)
        return PopularScorer(hits + counts / (counts.max() + 1))

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> PopularScorer:
        return PopularScorer(checked(arrays, "counts", np.float64, train.n_items))
