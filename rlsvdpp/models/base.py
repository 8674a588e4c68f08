"""What the rest of the product needs from a fitted base model."""

from collections.abc import Mapping
from typing import Protocol, Self, runtime_checkable

from rlsvdpp.datasets.ratings import Pairs
from rlsvdpp.runtime.arrays import Array, Codes, Floats


class BaseModel(Protocol):
    """Scores are on the ratings' own scale and are not clipped. A code of −1 is an unknown id."""

    @property
    def mean(self) -> float:
        """μ."""

    @property
    def user_bias(self) -> Floats:
        """b_u, shape (users,)."""

    @property
    def item_factors(self) -> Array:
        """Shape (items, factors): items that are liked together point the same way."""

    def score(self, pairs: Pairs) -> Floats:
        """Each pair's score, which does not depend on the other pairs, even in its last digit."""

    def score_all_items(self, users: Codes, times: Floats | None) -> Floats:
        """Shape (len(users), items): `score`, up to rounding, for every known item."""

    def to_arrays(self) -> dict[str, Array]:
        """Numeric arrays from which `from_arrays` makes a model that scores identically."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self: ...


@runtime_checkable
class UncertainModel(Protocol):
    """A base model that also says how sure it is."""

    def predictive_std(self, pairs: Pairs) -> Floats:
        """The standard deviation of the rating itself: uncertainty about the mean, and noise."""

    def uncertainty_all_items(self, users: Codes, times: Floats | None) -> Floats:
        """Shape (len(users), items): the standard deviation of the mean alone."""
