"""What the runner needs from a model, built in or plugged in.

An estimator's `fit` returns a scorer. That is a `Rater`, a plain function in its place, or a
`Ranker`. A scorer may also have any of these abilities:

    item_factors                          (items, factors); items liked together point one way
    predictive_std(pairs)                 the standard deviation of each rating
    to_arrays()                           with the estimator's `restore`, lets it be saved
    similar_items(item)                   a score for each item

Built-in scorers have more: `mean` and `user_bias` (μ and b_u), and `score_all_items(users, times)`
and `uncertainty_all_items(users, times)`, which have the shape (users, items).
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar, Protocol, dataclass_transform

from rlsvdpp.config.schema import SplitConfig
from rlsvdpp.datasets.history import History, ListQueries
from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.datasets.splits import Split, validation_parts
from rlsvdpp.runtime.arrays import Array, Floats

Params = Mapping[str, Any]


@dataclass(frozen=True)
class Context:
    """What a fit may know besides its ratings. No result may depend on `threads`."""

    seed: int = 0
    threads: int = 1
    on_step: Callable[[int, int], None] = field(default=lambda done, total: None)
    """Call it with the work done and the total. It may raise, to cancel."""
    split: SplitConfig = field(default_factory=SplitConfig)
    """How the rows that the model will be judged on are held out."""
    relevant: float = float("-inf")
    """The lowest rating that counts as a hit in a list."""
    query_time: bool = False
    """Whether list queries will carry their time."""
    engine: str = "fast"

    def inner_folds(self, train: Ratings, most: int = 5) -> Iterator[Split]:
        """Disjoint validation parts of `train`, each cut as the judged rows are."""
        return islice(validation_parts(train, self.split, self.seed), most)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Component:
    """A subclass is a frozen struct of its annotated parameters."""

    label: ClassVar[str] = ""
    """The name in tables."""
    space: ClassVar[Params] = {}
    """What `tune: true` searches: lists and ranges, written as in a config."""
    usual_space: ClassVar[Params] = {}
    """What is searched even without it."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> Any:
        """What `fit` returned, from its `to_arrays`. ValueError if they do not suit `train`."""
        raise NotImplementedError

    @classmethod
    def can_be_saved(cls) -> bool:
        return any("restore" in vars(kind) for kind in cls.__mro__ if kind is not Component)


class Estimator(Component):
    predicts_ratings: ClassVar[bool] = True
    """False for a model that only ranks."""
    uses_order: ClassVar[bool] = False
    """Whether a ranking model has a control whose histories are shuffled."""
    refits: ClassVar[int] = 1
    """How many inner folds a correction may refit it on. More suit a quick model."""
    staged: ClassVar[str | None] = None
    """A parameter whose values one fit passes through, as `stages` yields them."""

    def fit(self, train: Ratings, context: Context) -> Any:
        raise NotImplementedError

    def stages(self, train: Ratings, context: Context) -> Iterator[tuple[int, Callable[[], Any]]]:
        """Each value of `staged` up to this estimator's, with a function that gives its scorer."""
        raise NotImplementedError

    def memory(self, train: Ratings) -> float:
        """Roughly the bytes that a fit needs."""
        return 0.0


@dataclass(frozen=True)
class PairQueries(Pairs):
    """Pairs as a plug-in gets them."""

    history: History


class Rater(Protocol):
    def score(self, pairs: Pairs) -> Floats:
        """Each pair's rating, unclipped. It may not depend on the other pairs."""


class Ranker(Protocol):
    def score_items(self, queries: ListQueries) -> Array:
        """Shape (queries, items), finite, higher first. The caller leaves out seen items."""
