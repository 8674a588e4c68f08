"""The table of base models. Each one's module is imported only when it is used."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.base import BaseModel


@dataclass(frozen=True)
class Recipe:
    """All that decides a fit, apart from its ratings."""

    base: str
    settings: Any
    """The config section named after the base."""
    engine: str
    seed: int


OnStep = Callable[[int, int], None]


@dataclass(frozen=True)
class BaseKind:
    label: str
    uses_engine: bool
    fit: Callable[[Ratings, Recipe, int, OnStep], BaseModel]
    """Takes the training ratings, the recipe, a number of threads and a progress callback."""
    model_class: Callable[[], type[BaseModel]]
    memory: Callable[[Ratings, Recipe], float]
    """Roughly the bytes that a fit needs."""


def _fit_factors(train: Ratings, recipe: Recipe, threads: int, on_step: OnStep) -> BaseModel:
    from rlsvdpp.models.svd import fit_factors

    return fit_factors(train, recipe.settings, recipe.engine, recipe.seed, on_step)


def _factor_class() -> type[BaseModel]:
    from rlsvdpp.models.factors import FactorModel

    return FactorModel


def _factor_memory(train: Ratings, recipe: Recipe) -> float:
    per_rating = 20 if recipe.engine == "fast" else 300  # Surprise keeps two tuples for each.
    n_factors = recipe.settings.n_factors or 100
    return per_rating * len(train) + 16 * n_factors * (train.n_users + 2 * train.n_items)


def _fit_bayes(train: Ratings, recipe: Recipe, threads: int, on_step: OnStep) -> BaseModel:
    from rlsvdpp.models.bayes import fit_bayes

    return fit_bayes(train, recipe.settings, recipe.seed, threads, on_step)


def _bayes_class() -> type[BaseModel]:
    from rlsvdpp.models.bayes import BayesModel

    return BayesModel


def _bayes_memory(train: Ratings, recipe: Recipe) -> float:
    from rlsvdpp.models.bayes import memory_needed

    return memory_needed(len(train), train.n_users, train.n_items, recipe.settings)


BASES = {
    "svd": BaseKind("SVD", True, _fit_factors, _factor_class, _factor_memory),
    "svdpp": BaseKind("SVD++", True, _fit_factors, _factor_class, _factor_memory),
    "bayes": BaseKind("Bayes", False, _fit_bayes, _bayes_class, _bayes_memory),
}
