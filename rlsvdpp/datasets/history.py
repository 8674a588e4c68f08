"""What a query may see of its user's past."""

from dataclasses import dataclass

import numpy as np

from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.runtime.arrays import Codes, Floats, Indices


@dataclass(frozen=True)
class History(Pairs):
    """Users' sequences, end to end. Query k may see the rows first[k]:stop[k], oldest first."""

    values: Floats
    first: Indices
    stop: Indices


@dataclass(frozen=True)
class ListQueries:
    """Users who each want a list. A user's code is −1 if training did not have that user."""

    users: Codes
    times: Floats | None
    """When each list is shown, if the model is told."""
    history: History
    """It holds known items only, and may hold rows that training did not."""


def whole_history(train: Ratings, users: Codes) -> History:
    """Each query sees all of its user's training rows."""
    first = np.where(users >= 0, train.starts[users], len(train))
    stop = np.where(users >= 0, train.starts[users + 1], len(train))
    return History(train.users, train.items, train.times, train.values, first, stop)
