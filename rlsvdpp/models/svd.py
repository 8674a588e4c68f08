"""Fitting SVD and SVD++ on Ratings, through Surprise, with either engine."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from typing import Any

import numpy as np

from rlsvdpp.config.schema import SgdConfig, SvdppConfig
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.shuffling import shuffled_within_users
from rlsvdpp.models.algorithms import FastSVD, FastSVDpp, surprise
from rlsvdpp.models.factors import FactorModel
from rlsvdpp.models.sgd import Visits, require_converged, run_sgd
from rlsvdpp.runtime.arrays import Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.seeds import random_stream


def fit_factors(
    train: Ratings, config: SgdConfig, engine: str, seed: int, on_step: Callable[[int, int], None]
) -> FactorModel:
    implicit = isinstance(config, SvdppConfig)
    parameters = {"random_state": seed % 2**32, **config.given()}
    visits, mean = shuffled_visits(train, seed), float(train.values.mean())

    def on_epoch(epoch: int) -> None:
        on_step(epoch, algorithm.n_epochs)

    if engine == "fast":
        algorithm = (FastSVDpp if implicit else FastSVD)(**parameters)
        random = surprise.utils.get_rng(algorithm.random_state)
        pu, qi, yj = run_sgd(algorithm, visits, mean, random, on_epoch)
    else:
        # Without cache_ratings, Surprise's SVD++ leaks memory.
        algorithm = (
            surprise.SVDpp(cache_ratings=True, **parameters)
            if implicit
            else surprise.SVD(**parameters)
        )
        algorithm.fit(surprise_trainset(visits, on_epoch))
        require_converged(algorithm)
        pu, qi, yj = algorithm.pu, algorithm.qi, getattr(algorithm, "yj", np.zeros(0))
    on_epoch(algorithm.n_epochs)

    if implicit:
        _add_implicit(train.starts, train.items, yj, pu)
    biased = getattr(algorithm, "biased", True)
    return FactorModel(mean, biased, algorithm.bu, algorithm.bi, pu, qi)


def shuffled_visits(train: Ratings, seed: int) -> Visits:
    """A shuffle, as in Surprise's own splits: time order would give a weaker, flattering base."""
    random = random_stream(seed, "visits")
    users = random.permutation(train.n_users).astype(np.int32)
    rows = shuffled_within_users(train, random, users)
    starts = np.append(0, np.diff(train.starts)[users].cumsum())
    return Visits(users, starts, train.items[rows], train.values[rows], train.n_items)


def surprise_trainset(visits: Visits, on_epoch: Callable[[int], None]) -> Any:
    """A Trainset whose inner ids are our codes, and whose ratings come in the order of visits."""
    rows = list(zip(visits.items.tolist(), visits.values.tolist(), strict=True))
    spans = zip(visits.users.tolist(), pairwise(visits.starts), strict=True)
    by_user = {user: rows[first:stop] for user, (first, stop) in spans}
    by_item = defaultdict(list)
    for user, rated in by_user.items():
        for item, value in rated:
            by_item[item].append((user, value))
    passes = count(-1)  # The first pass computes the mean.

    class ReportingTrainset(surprise.Trainset):
        def all_ratings(self) -> Iterator[tuple[int, int, float]]:
            on_epoch(max(next(passes), 0))
            return super().all_ratings()

    scale = (visits.values.min(), visits.values.max())
    same_ids = ({code: code for code in codes} for codes in (by_user, by_item))
    return ReportingTrainset(
        by_user, by_item, len(by_user), visits.n_items, len(rows), scale, *same_ids
    )


@kernel
def _add_implicit(starts: Indices, items: Codes, y: Floats, w: Floats) -> None:
    for u in range(len(w)):
        norm = 1 / np.sqrt(starts[u + 1] - starts[u])
        for row in range(starts[u], starts[u + 1]):
            j = items[row]
            for f in range(w.shape[1]):
                w[u, f] += norm * y[j, f]
