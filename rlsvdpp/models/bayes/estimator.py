"""The model's parameters, and its place in the runner."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from msgspec import Meta

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.bayes.fitting import fit_bayes, memory_needed
from rlsvdpp.models.bayes.model import BayesModel
from rlsvdpp.models.contract import Context, Estimator
from rlsvdpp.runtime.arrays import Array


class Bayes(Estimator):
    n_factors: Annotated[int, Meta(ge=1, le=512)] | None = None
    """None means as many as the data can bear, from 14 to 46."""
    n_sweeps: Annotated[int, Meta(ge=2, le=100_000)] = 200
    n_neighbours: Annotated[int, Meta(ge=0, le=1024)] = 128
    """For each item. 0 leaves out the neighbour terms, and the pilot runs that weigh them."""

    label: ClassVar[str] = "Bayes"

    def fit(self, train: Ratings, context: Context) -> BayesModel:
        return fit_bayes(train, self, context.seed, context.threads, context.on_step)

    def memory(self, train: Ratings) -> float:
        return memory_needed(len(train), train.n_users, train.n_items, self)

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> BayesModel:
        model = BayesModel(arrays)
        model.check(train.n_users, train.n_items)
        return model
