"""Any of Surprise's algorithms, or a user's subclass of AlgoBase, as an estimator."""

import inspect
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.models.algorithms import surprise
from rlsvdpp.models.contract import Context, Estimator, Params
from rlsvdpp.models.knn import KNN_TYPES, KnnEstimates
from rlsvdpp.models.scale import star_size
from rlsvdpp.models.sgd import Visits
from rlsvdpp.models.trainset import BYTES_PER_RATING, surprise_trainset
from rlsvdpp.runtime.arrays import Floats

ALGORITHMS = {
    name: kind
    for name, kind in vars(surprise).items()
    if inspect.isclass(kind) and surprise.AlgoBase in kind.__mro__[1:]
}
_OPTIONS = {
    "sim_options": ("name", "user_based", "min_support", "shrinkage"),
    "bsl_options": ("method", "n_epochs", "reg_u", "reg_i", "reg", "learning_rate"),
}
_NEIGHBOURHOOD = {
    "k": {"low": 5, "high": 200, "log": True},
    "sim_options": {
        "name": ["pearson_baseline", "msd"],
        "shrinkage": {"low": 10, "high": 20_000, "log": True},
    },
}
_SHRINKAGE = {"low": 0.5, "high": 50.0, "log": True}
_PENALTY = {"low": 0.02, "high": 0.4, "log": True}
SPACES: dict[type, Params] = {
    **{kind: _NEIGHBOURHOOD for name, kind in ALGORITHMS.items() if name.startswith("KNN")},
    surprise.BaselineOnly: {"bsl_options": {"reg_u": _SHRINKAGE, "reg_i": _SHRINKAGE}},
    surprise.NMF: {"n_factors": {"low": 2, "high": 100}, "reg_pu": _PENALTY, "reg_qi": _PENALTY},
    surprise.CoClustering: {f"n_cltr_{side}": {"low": 2, "high": 20} for side in "ui"},
}


def parameter_names(algorithm: Any) -> list[str]:
    """Surprise ignores a name that it does not know, so they are checked here. `**` is any."""
    names: list[str] = []
    for kind in algorithm.__mro__[: algorithm.__mro__.index(surprise.AlgoBase)]:
        if "__init__" in vars(kind):
            _, *own = inspect.signature(kind.__init__).parameters.values()
            names += [each.name for each in own if each.kind is not each.VAR_KEYWORD]
            if all(each.kind is not each.VAR_KEYWORD for each in own):
                break
            names += ["**"] * (not kind.__module__.startswith("surprise."))
    else:
        names += _OPTIONS
    return names + [f"{name}.{key}" for name in names for key in _OPTIONS.get(name, ())]


class SurpriseAlgorithm(Estimator):
    algorithm: Any
    options: Params

    def fit(self, train: Ratings, context: Context) -> Any:
        usual = {"random_state": context.seed % 2**32, "verbose": False}
        names = inspect.signature(self.algorithm.__init__).parameters
        options = {name: value for name, value in usual.items() if name in names}
        algorithm = self.algorithm(**options | deepcopy(dict(self.options)))
        # A user's class may know its scale, and so may a user who gives a learning rate.
        as_given = self.algorithm not in ALGORITHMS.values() or any(
            word in str(self.options) for word in ("'lr_", "learning_rate")
        )
        unit = 1.0 if as_given else star_size(train)
        origin = 0.0 if unit == 1 else train.distinct_values[0] - unit
        # By user and item, as in the files that papers use: kNN breaks its ties by this order.
        rows = np.lexsort((train.items, train.users))
        users, values = np.arange(train.n_users, dtype=np.int32), train.values[rows]
        visits = Visits(
            users, train.starts, train.items[rows], (values - origin) / unit, train.n_items
        )
        ids = train.user_ids.tolist(), train.item_ids.tolist()
        algorithm.fit(surprise_trainset(visits, lambda _: context.on_step(0, 1), *ids))
        return _Scorer(algorithm, train, origin, unit, context)

    def memory(self, train: Ratings) -> float:
        side = train.n_items if issubclass(self.algorithm, surprise.SlopeOne) else 0
        if issubclass(self.algorithm, surprise.prediction_algorithms.knns.SymmetricAlgo):
            by_user = self.options.get("sim_options", {}).get("user_based", True)
            side = train.n_users if by_user else train.n_items
        return BYTES_PER_RATING * len(train) + 40 * side**2


@dataclass
class _Scorer:
    algorithm: Any
    train: Ratings
    origin: float
    unit: float
    context: Context

    def __post_init__(self) -> None:
        self.compiled = KnnEstimates(self.algorithm) if type(self.algorithm) in KNN_TYPES else None
        factors = getattr(self.algorithm, "qi", None)
        if np.ndim(factors) == 2 and len(factors) == self.train.n_items:  # type: ignore[arg-type]
            self.item_factors = factors

    def score(self, pairs: Pairs) -> Floats:
        if self.compiled:
            return self.compiled(pairs.users, pairs.items) * self.unit + self.origin
        users = np.append(self.train.user_ids, "")[pairs.users]  # No id is empty.
        items = np.append(self.train.item_ids, "")[pairs.items]
        scores = np.empty(len(users))
        for row, pair in enumerate(zip(users, items, strict=True)):
            scores[row] = self.algorithm.predict(*pair, clip=False).est
            if row % 1000 == 999:
                self.context.on_step(row, len(scores))
        return scores * self.unit + self.origin
