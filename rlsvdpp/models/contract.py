"""What the runner needs from a model, built in or plugged in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, dataclass_transform, runtime_checkable

from rlsvdpp.config.schema import SplitConfig
from rlsvdpp.datasets.history import ListQueries
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Array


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


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Estimator:
    """A subclass is a frozen struct of its annotated parameters, whose `fit` returns a scorer."""

    label: ClassVar[str] = ""
    """The name in tables."""
    space: ClassVar[Mapping[str, Any]] = {}
    """What `tune: true` searches: lists and ranges, written as in a config."""
    predicts_ratings: ClassVar[bool] = True
    uses_order: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    def fit(self, train: Ratings, context: Context) -> Any:
        raise NotImplementedError

    def memory(self, train: Ratings) -> float:
        """Roughly the bytes that a fit needs."""
        return 0.0

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> Any:
        """The scorer whose `to_arrays` gave these. ValueError if they do not suit `train`."""
        raise NotImplementedError


@runtime_checkable
class Ranker(Protocol):
    def score_items(self, queries: ListQueries) -> Array:
        """Shape (queries, items), finite, higher first. The caller leaves out seen items."""
