"""SVD and SVD++, through Surprise, with either engine."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.shuffling import shuffled_within_users
from rlsvdpp.models.algorithms import surprise
from rlsvdpp.models.contract import Context, Estimator, Params
from rlsvdpp.models.factors import FactorModel
from rlsvdpp.models.scale import star_size
from rlsvdpp.models.sgd import Visits, require_converged, run_sgd, sgd_epochs
from rlsvdpp.models.trainset import surprise_trainset
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.seeds import random_stream

Rate = Annotated[float, Meta(ge=0, le=1e6)]


class _Factorisation(Estimator):
    """Surprise's parameters. One left as None takes Surprise's default."""

    n_factors: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    n_epochs: Annotated[int, Meta(ge=0, le=100_000)] | None = None
    init_mean: Annotated[float, Meta(ge=-1e6, le=1e6)] | None = None
    init_std_dev: Rate | None = None
    lr_all: Rate | None = None
    lr_bu: Rate | None = None
    lr_bi: Rate | None = None
    lr_pu: Rate | None = None
    lr_qi: Rate | None = None
    reg_all: Rate | None = None
    reg_bu: Rate | None = None
    reg_bi: Rate | None = None
    reg_pu: Rate | None = None
    reg_qi: Rate | None = None
    random_state: Annotated[int, Meta(ge=0, lt=2**32)] | None = None

    refits: ClassVar[int] = 5
    staged: ClassVar[str] = "n_epochs"
    # From a small start, more factors never hurt, so searching them would only cost time.
    space: ClassVar[Params] = {
        "n_epochs": {"low": 1, "high": 100},
        "init_std_dev": 0.005,
        "lr_bu": 0.002,
        "lr_bi": 0.002,
        "reg_all": {"low": 0.015, "high": 0.2, "log": True},
    }
    stock: ClassVar[Callable[..., Any]]

    def fit(self, train: Ratings, context: Context) -> FactorModel:
        algorithm, visits, unit = self._start(train, context)

        def on_epoch(epoch: int) -> None:
            context.on_step(epoch, algorithm.n_epochs)

        if context.engine == "fast":
            random = surprise.utils.get_rng(algorithm.random_state)
            factors = run_sgd(algorithm, visits, train.values.mean() / unit, random, on_epoch)
        else:
            algorithm.fit(surprise_trainset(visits, on_epoch))
            require_converged(algorithm)
            factors = algorithm.pu, algorithm.qi, getattr(algorithm, "yj", np.zeros(0))
        on_epoch(algorithm.n_epochs)
        return _model(train, algorithm, unit, *factors)

    def stages(self, train: Ratings, context: Context) -> Iterator[tuple[int, Callable[[], Any]]]:
        """Stock Surprise cannot pause, so this is the fast engine's work under both."""
        algorithm, visits, unit = self._start(train, context)
        random = surprise.utils.get_rng(algorithm.random_state)
        epochs = sgd_epochs(algorithm, visits, train.values.mean() / unit, random)

        def scorer(pu: Floats, qi: Floats, yj: Floats) -> FactorModel:
            return _model(train, algorithm, unit, pu.copy(), qi, yj)

        for epoch, factors in enumerate(epochs, 1):
            context.on_step(epoch, algorithm.n_epochs)
            yield epoch, partial(scorer, *factors)

    def memory(self, train: Ratings) -> float:
        return 20 * len(train) + 16 * (self.n_factors or 100) * (train.n_users + 2 * train.n_items)

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> FactorModel:
        return FactorModel.restore(arrays, train)

    def _start(self, train: Ratings, context: Context) -> tuple[Any, Visits, float]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        # The factors' rates depend on the scale, and a user's own were chosen for this one.
        unit = 1.0 if given.keys() & {"lr_all", "lr_pu", "lr_qi"} else star_size(train)
        visits = shuffled_visits(train, context.seed)
        if unit != 1:
            visits = replace(visits, values=visits.values / unit)
        return type(self).stock(**{"random_state": context.seed % 2**32} | given), visits, unit


class SVD(_Factorisation):
    biased: bool | None = None

    label: ClassVar[str] = "SVD"
    space: ClassVar[Params] = {
        **_Factorisation.space,
        "n_factors": 64,
        "n_epochs": {"low": 1, "high": 150},
    }
    stock: ClassVar[Callable[..., Any]] = surprise.SVD


class SVDpp(_Factorisation):
    lr_yj: Rate | None = None
    reg_yj: Rate | None = None

    label: ClassVar[str] = "SVD++"
    space: ClassVar[Params] = {
        **_Factorisation.space,
        "n_factors": 48,
        "lr_yj": {"low": 1e-4, "high": 0.01, "log": True},
        "reg_yj": {"low": 1e-5, "high": 0.3, "log": True},
    }
    # Without cache_ratings, Surprise's SVD++ leaks memory.
    stock: ClassVar[Callable[..., Any]] = partial(surprise.SVDpp, cache_ratings=True)


def shuffled_visits(train: Ratings, seed: int) -> Visits:
    """A shuffle, as in Surprise's own splits: time order would give a weaker, flattering base."""
    random = random_stream(seed, "visits")
    users = random.permutation(train.n_users).astype(np.int32)
    rows = shuffled_within_users(train, random, users)
    starts = np.append(0, np.diff(train.starts)[users].cumsum())
    return Visits(users, starts, train.items[rows], train.values[rows], train.n_items)


def _model(
    train: Ratings, algorithm: Any, unit: float, pu: Floats, qi: Floats, yj: Floats
) -> FactorModel:
    """On the ratings' own scale. It takes over `pu`."""
    if len(yj):
        _add_implicit(train.starts, train.items, yj, pu)
    if unit != 1:
        pu *= unit
    biases = algorithm.bu * unit, algorithm.bi * unit
    return FactorModel(
        float(train.values.mean()), getattr(algorithm, "biased", True), *biases, pu, qi
    )


@kernel
def _add_implicit(starts: Indices, items: Codes, y: Floats, w: Floats) -> None:
    total = np.empty(w.shape[1])
    for u in range(len(w)):
        total[:] = 0
        for item in items[starts[u] : starts[u + 1]]:
            row = y[item]
            for f in range(len(total)):
                total[f] += row[f]
        for f in range(len(total)):
            w[u, f] += total[f] / np.sqrt(starts[u + 1] - starts[u])
