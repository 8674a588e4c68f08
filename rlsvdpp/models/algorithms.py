"""Drop-in subclasses of Surprise's SVD and SVDpp that give the same results sooner."""

import os
import tempfile
import warnings
from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np

from rlsvdpp.models.sgd import Visits, require_converged, run_sgd
from rlsvdpp.runtime.arrays import Floats
from rlsvdpp.runtime.errors import DivergedError, InputError

try:
    import surprise
except OSError:  # Its import creates a folder in the home folder, which may be read-only.
    os.environ["SURPRISE_DATA_FOLDER"] = tempfile.gettempdir()
    import surprise


class _CompiledLoop:
    verbose: bool
    random_state: Any
    trainset: Any
    pu: Floats
    qi: Floats
    bu: Floats
    bi: Floats
    diverged = False

    def sgd(self, trainset: Any) -> None:
        self.diverged = False
        try:
            if visits := _visits(trainset):
                random = surprise.utils.get_rng(self.random_state)
                run_sgd(self, visits, trainset.global_mean, random, self._announce)
                for name in {"pu", "qi", "yj"} & set(vars(self)):
                    setattr(self, name, getattr(self, name).copy())  # Without their padding.
            else:
                super().sgd(trainset)  # type: ignore[misc]
                require_converged(self)
        except DivergedError as error:  # Raising it would end a search.
            self.diverged = True
            warnings.warn(f"{error} It predicts infinity.", RuntimeWarning, stacklevel=2)

    def predict(self, *args: Any, **options: Any) -> Any:
        prediction = super().predict(*args, **options)  # type: ignore[misc]
        # In a search, NaN would win outright, and so might the top rating that it is clipped to.
        return prediction._replace(est=np.inf) if self.diverged else prediction

    def test(self, testset: Any, verbose: bool = False) -> list[Any]:
        """Each user's known items are scored together, unless a subclass may do otherwise."""
        changed = type(self) not in (FastSVD, FastSVDpp) or {"predict", "estimate"} & {*vars(self)}
        if changed or verbose or self.diverged:
            return super().test(testset, verbose)  # type: ignore[misc]
        train, rows = self.trainset, list(testset)
        by_user: dict[int, list[int]] = defaultdict(list)
        for place, (user, item, rating) in enumerate(rows):
            u, i = train._raw2inner_id_users.get(user), train._raw2inner_id_items.get(item)
            if train.knows_user(u) and train.knows_item(i) and len(train.ur[u]):
                by_user[u] += place, i
            else:
                rows[place] = self.predict(user, item, rating)
        for u, known in by_user.items():
            estimates = self._estimates(u, np.array(known[1::2])).clip(*train.rating_scale)
            for place, estimate in zip(known[::2], estimates, strict=True):
                rows[place] = surprise.Prediction(*rows[place], estimate, {"was_impossible": False})
        return rows

    def _estimates(self, u: int, items: Any) -> Any:
        biases = self.trainset.global_mean + self.bu[u] + self.bi[items]
        return self.qi[items].dot(self._factors(u)) + biases * bool(getattr(self, "biased", True))

    def _factors(self, u: int) -> Floats:
        return self.pu[u]

    def _announce(self, epoch: int) -> None:
        if self.verbose:
            print(f"Processing epoch {epoch}")


def _visits(trainset: Any) -> Visits | None:
    """None for a trainset that the compiled loop would not treat as Surprise's own does."""
    if getattr(trainset.all_ratings, "__func__", None) is not surprise.Trainset.all_ratings:
        return None
    # A look-up in `ur` leaves an empty list under whatever key it was given.
    by_user = {user: rated for user, rated in trainset.ur.items() if len(rated)}
    rows = np.fromiter(map(tuple, chain(*by_user.values())), [("item", "i4"), ("value", "f8")])
    users, counts = np.fromiter(by_user, np.int32), [*map(len, by_user.values())]
    n_users, n_items = trainset.n_users, trainset.n_items
    try:
        cells = np.ravel_multi_index((users.repeat(counts), rows["item"]), (n_users, n_items))
    except ValueError as error:
        raise InputError("The trainset has an inner id outside n_users or n_items.") from error
    if not np.diff(np.sort(cells)).all():  # The deferred update needs each user's items distinct.
        return None
    columns = (rows["item"].copy(), rows["value"].copy())
    return Visits(users, np.cumsum([0, *counts]), *columns, n_items, n_users - len(users))


class FastSVD(_CompiledLoop, surprise.SVD):
    """`surprise.SVD` with a compiled loop. A diverged fit warns, and predicts infinity."""


class FastSVDpp(_CompiledLoop, surprise.SVDpp):
    """`surprise.SVDpp` with a compiled loop. A diverged fit warns, and predicts infinity."""

    def estimate(self, u: Any, i: Any) -> float:
        if self.trainset.knows_user(u) and self.trainset.knows_item(i) and len(self.trainset.ur[u]):
            return self._estimates(u, i)
        return super().estimate(u, i)

    def _factors(self, u: int) -> Floats:
        # Only the list's conversion is kept, so edits to the trainset or to yj still count.
        rated, kept = self.trainset.ur[u], self.__dict__.setdefault("_rated", {})
        if u not in kept or kept[u][0] != rated:
            items = np.array([item for item, _ in rated])
            kept[u] = (list(rated), items, np.full(len(items), len(items) ** -0.5))
        _, items, weights = kept[u]
        return self.pu[u] + weights.dot(self.yj.take(items, axis=0))
