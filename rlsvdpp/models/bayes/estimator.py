"""The model's parameters, and its place in the runner."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from msgspec import Meta

from rlsvdpp.config.bayes import BayesConfig
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.bayes.fitting import fit_bayes, memory_needed
from rlsvdpp.models.bayes.model import BayesModel
from rlsvdpp.models.contract import Context, Estimator
from rlsvdpp.runtime.arrays import Array


class Bayes(Estimator):
    n_factors: Annotated[int, Meta(ge=1, le=512)] | None = None
    n_sweeps: Annotated[int, Meta(ge=2, le=100_000)] = 200
    n_neighbours: Annotated[int, Meta(ge=0, le=1024)] = 128

    label: ClassVar[str] = "Bayes"

    def fit(self, train: Ratings, context: Context) -> BayesModel:
        return fit_bayes(
            train, BayesConfig(**vars(self)), context.seed, context.threads, context.on_step
        )

    def memory(self, train: Ratings) -> float:
        return memory_needed(len(train), train.n_users, train.n_items, BayesConfig(**vars(self)))

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> BayesModel:
        model = BayesModel(arrays)
        model.check(train.n_users, train.n_items)
        return model
