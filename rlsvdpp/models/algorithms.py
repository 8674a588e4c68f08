"""Drop-in subclasses of Surprise's SVD and SVDpp that replace only the SGD loop."""

import os
import tempfile
from itertools import chain
from typing import Any

import numpy as np

from rlsvdpp.models.sgd import Visits, require_converged, run_sgd

try:
    import surprise
except OSError:  # Its import creates a folder in the home folder, which may be read-only.
    os.environ["SURPRISE_DATA_FOLDER"] = tempfile.gettempdir()
    import surprise


class _CompiledLoop:
    verbose: bool
    random_state: Any

    def sgd(self, trainset: Any) -> None:
        if any(len(dict(rated)) < len(rated) for rated in trainset.ur.values()):
            # The deferred update is exact only where a user lists each item once.
            super().sgd(trainset)  # type: ignore[misc]
            require_converged(self)
            return
        by_user = trainset.ur.values()
        rows = np.fromiter(chain.from_iterable(by_user), [("item", "i4"), ("value", "f8")])
        visits = Visits(
            users=np.fromiter(trainset.ur, np.int32),
            starts=np.cumsum([0, *map(len, by_user)]),
            items=rows["item"].copy(),
            values=rows["value"].copy(),
            n_items=trainset.n_items,
        )
        random = surprise.utils.get_rng(self.random_state)
        run_sgd(self, visits, visits.values.mean(), random, self._announce)

    def _announce(self, epoch: int) -> None:
        if self.verbose:
            print(f"Processing epoch {epoch}")


class FastSVD(_CompiledLoop, surprise.SVD):
    """`surprise.SVD` with a compiled loop. A diverged fit raises DivergedError."""


class FastSVDpp(_CompiledLoop, surprise.SVDpp):
    """`surprise.SVDpp` with a compiled loop. A diverged fit raises DivergedError."""
